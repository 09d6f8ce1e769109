package differential

import (
	"strings"
	"testing"
)

// The gateway rewrites scripts, which they should not notice.
func TestScriptsBehaveAsOnValkey(t *testing.T) {
	sources := []string{
		// What is returned.
		"", "return", "return 1, 2", "return 3.9", "return true", "return false", "return {1, nil, 2}", "return {1, {2, {'x'}}}",
		"return {ok='fine'}", "return {double=1.5}", "return {map={a=1}}", "return {set={a=true}}", "return {big_number='12'}",
		"return {verbatim_string={format='txt', string='a'}}", "return {{err='A b'}, {ok='c'}}", "return type", "return select('#', ...)",
		"return {KEYS, ARGV}", "return redis.status_reply('a')", "return redis.sha1hex('')", "return server.REDIS_VERSION", "return 1 -- note",
		"redis.setresp(3) return redis.call('hgetall', KEYS[1] .. 'none')", "redis.setresp(3) return redis.call('get', KEYS[1])",
		"return cjson.encode({a=1})", "return redis.replicate_commands()", "redis.log(redis.LOG_DEBUG, 'a')", "redis.set_repl(redis.REPL_ALL)",
		"local redis = 1 return redis", "local ok, result, script = 1, 2, 3 return {ok, result, script}",

		// Errors that are returned.
		"return {err='A b'}", "return {err=''}", "return {err='-A b'}", "return {err='a\\r\\nb'}", "return {err='\\na\\n'}", "return {err='a\\0b'}", "return {err=1}",
		"return {err='A b', ok='c'}", "return {err='LHSCRIPT a'}", "return redis.error_reply('a')", "return redis.error_reply('-A b')",
		"return setmetatable({}, {__index={err='A b'}})", "return redis.pcall('nothing')", "return redis.pcall()", "return redis.pcall('get', {})",

		// Errors that are raised.
		"error('a')", "error('a', 0)", "error()", "error({})", "error(1)", "error(true)", "error({err='A b'})", "error({err=''})", "error({err='-A b'})",
		"error('a\\r\\nb')", "error(redis.error_reply('A b'))", "\n\nerror('a')", "\nlocal function f()\nerror('a')\nend\nf()", "assert(false, 'a')",
		"return nothing", "nothing = 1", "return {} + 1", "return tonumber()", "return cjson.decode('{')", "\n\nredis.call('nothing')",
		"\nlocal n = redis.call('incr', KEYS[1], 1)\nreturn n", "return redis.call('incr', KEYS[1], 1)", "\nlocal function f()\nredis.call('get')\nend\nf()", "redis.call()", "redis.call('multi')",
		"return {pcall(redis.call, 'nothing')}", "return {pcall(error, {err='a'})}", "return {xpcall(function() redis.call('get') end, type)}",
		"coroutine.yield()", "return coroutine.wrap(function() return redis.call('ping') end)()", "local function f() return 1 + f() end return f()",

		// Scripts that do not compile.
		"return (", "\n\nx x", "end", "end)(function()", "; return 1", "--[[", "return 1 return 2", "break", "\x1bLua",

		// The first line.
		"#!lua\nreturn 1", "#!lua\n\nerror('a')", "#!lua\nx x", "#!lua", "#!nothing\nreturn 1", "#!lua flags=nothing\nreturn 1", "#!lua a=b\nreturn 1",
		"#!lua flags=no-writes\nreturn redis.call('del', KEYS[1])", "#!lua flags=allow-oom,allow-stale\r\nreturn 1",

		// What the wrapper stands in for.
		"return redis.call('PUBLISH', 'a', 'b')", "return redis.call('publish', 1, 2)", "return redis.call('publish', 'a')", "return redis.call('publish')",
		"return redis.call('spublish', 'a', 'b')", "return redis.call('select', 0)", "return redis.call('SELECT', '0')", "return redis.call('select', 99)",
		"return redis.call('select', '0.0')", "return redis.call('select', 'x')", "return redis.call('select')", "return redis.call('select', 0, 0)",
		"return redis.call('echo', 'a')", "return #redis.call('time')", "return redis.call('ping')",
		"return redis.acl_check_cmd('publish', 'a', 'b')", "return redis.acl_check_cmd('select', 0)", "return redis.acl_check_cmd('get', 'a')",
		"return redis.acl_check_cmd('nothing')", "return _G.redis.call('ping')", "return _G._G['cjson'].encode(1)", "return _G.KEYS", "return rawget(_G, 'server') ~= nil",
		"return _G.nothing", "return arg", "\nreturn redis.call('get')", "local function f()\nreturn redis.call('get')\nend\nf()",
		"local function f() error('a') end\n\nf()", "local rcall = redis.call\nreturn rcall('get')", "local r = redis return r['call']('ping')",
		"return redis\n.call('ping')", "local name = 'PI' .. 'NG' return redis.call(name)", "return redis.call(KEYS)", "return redis.call(1)",
		"return redis.call('xgroup', 'create', KEYS[1] .. 'none', 'g', 0)", "return redis.call('xgroup')", "return redis.call('memory', 'usage', KEYS[1] .. 'none')",
		"return redis.call('set')", "return redis.call('setrange', KEYS[1])", "return redis.call('lrange')", "return redis.call('zadd', {})",

		// Nothing of Lua's can be changed.
		"redis.call = 1", "_G = {}", "redis = 1", "server.x = 1", "string.rep = 1", "_G.x = 1", "_G.redis.call = 1", "function redis.f() end", "cjson.encode = 1",
		"local r = redis r.call = 1", "local t = {redis} t[1].call = 1", "local t = {_G} t[1].string.x = 1", "local t = {_G} return t[1].nothing",
		"rawset(redis, 'call', 1)", "rawset(_G, 'x', 1)", "setmetatable(redis, {})", "setmetatable(_G, nil)", "table.insert(redis, 1)", "loadstring = 1",
		"return {pcall(redis.log, 1)}", "redis.log('a', 'b')", "redis.log(9, 'b')", "return {pcall(redis.set_repl)}", "redis.set_repl(9)",

		// Libraries and their functions as values.
		"local n = 0 for _ in pairs(string) do n = n + 1 end return n", "return type(next(redis))", "return redis == server", "return string.rep == string.rep",
		"local name = 'rep' return string[name]('a', 2)", "local t = {_G} return t[1].table.concat({1, 2}, '-')", "return {pcall(string.rep)}",
		"return {pcall(cjson.decode, '{')}", "local t = {rep = string.rep}\nlocal s = t.rep('a', {})", "local r = string.rep\nreturn r()",
		"local f = string.upper f = f return f('a')", "return cjson.new().encode({1})", "return cjson.new().new().decode('[1]')",
		"return {cjson.encode_max_depth(), cjson.decode_max_depth(), cjson.encode_sparse_array()}", "return collectgarbage('count') > 0",

		// Calls that are checked.
		"return ('x'):rep({})", "return string.rep('x')", "return string.rep'x'", "return table.concat{1, {}}", "return ARGV[2]:upper()", "local s\nreturn s:find('a')",
		"local t = {} return t.a:sub(1)", "local t = {} return t:find()", "return redis.call('get', KEYS[1] .. 'none'):match('a')", "return ARGV[1]:rep(2):upper():byte(1, -1)",
		"local t = {find = function(self, ...) return select('#', ...) end} return {t:find(), t:find(nil, nil), t:find'a'}",
		"return {('abc'):gsub('%w', '%0%0')}", "return {('abc'):gsub('%w', {a = 1, b = false}, 2)}", "return {('abc'):gsub('.', function() return {} end)}",
		"return ('a'):gsub('.', function()\nredis.call('get')\nend)", "return ('a'):find('[')", "return ('a'):rep(3000):find('.-.-[')", "table.sort({1, 'a'})",
		"local t = {} for i = 1, 9000 do t[i] = i * 7919 % 9001 end table.sort(t) return {t[1], t[4000], t[9000]}",
		"local t = {} t[1] = t return cjson.encode(t)", "local t = {} t[1] = t return #cmsgpack.pack(t)", "return cjson.encode({[1e9] = 1})",
		"local t = {1} t.parent = t t.other = t return t", "return unpack({}, 1, 9000)",
		"local s = ('ab, '):rep(9000) return {#s:match('^%s*(.-)%s*$'), select(2, s:gsub('%s*,%s*', ';')), s:find('(.*),(.*)a') or 0}",

		// Joining.
		"local a, b = 1 return a .. b", "local a, b return a .. b", "local a return a .. 1 .. 2 .. 3", "return 'a' .. ARGV[2] .. 'b'", "local t = {} return t.x .. 'a'",
		"local a local function f() return 'a' .. (a) end f()", "return 'a' ..\n{} ..\n'b'\n", "return KEYS .. 'a'", "return 1 .. 2.5 .. -3 .. 1e100", "return 'a' .. ...",
		"local t = setmetatable({}, {__concat = function(a, b) return type(a) == 'table' and b or false end}) return {t .. 'a' .. 'b', 1 .. t}",
		"local s = 'a' .. 'b'\n(function() end)()", "local __run = 1 for i = 1, 2 do __run = __run .. i end return __run", "return 1 --\r", "\r\n\n\rerror('a')\r",
	}
	inBothModesAndProtocols(t, func(t *testing.T, p *pair, protocol int) {
		p.allowTime(t)
		for _, source := range sources {
			t.Run(strings.ToValidUTF8(source, ""), func(t *testing.T) {
				c := p.connect(t, protocol)
				sha := c.same([]string{"SCRIPT", "LOAD", source})[0].Text
				eval := []string{"EVAL", source, "1", "{k}", "v"}
				c.same(eval)
				c.same([]string{"EVALSHA_RO", sha, "1", "{k}", "v"})
				c.same([]string{"MULTI"}, eval, eval, []string{"EXEC"})
			})
		}
	})
}

func TestScriptsDifferAsTheCommandPageSays(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		c := p.connect(t, 2)
		const refused = "-ERR loadstring and load are refused..."
		for source, want := range map[string]string{
			"error({err=1})":                   "-ERR unknown error script: on @user_script:1.",
			"return loadstring('return 1')()":  refused,
			"return load(function() end)":      refused,
			"local t = {_G} t[1].loadstring''": refused,
		} {
			c.gateway.Want(want, "EVAL", source, "0")
		}

		const noCluster = "#!lua flags=no-cluster\nreturn 1"
		for _, request := range [][]string{{"SCRIPT", "LOAD", noCluster}, {"EVAL", noCluster, "0"}} {
			if p.sharded() {
				c.gateway.Want("-ERR Can not run script on cluster...", request...)
			} else {
				c.same(request)
			}
		}
	})
}
