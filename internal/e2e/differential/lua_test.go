package differential

import (
	"strings"
	"testing"
)

// The gateway runs scripts inside a wrapper, which they should not notice.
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
		"return _G.nothing", "return loadstring('return {..., KEYS[1], redis.call(\"ping\")}')(1)", "return {select(2, loadstring('x x'))}",
		"return {pcall(loadstring('error(\"a\")', 'name'))}", "local p = {'1', 'return '} return load(function() return table.remove(p) end)()",
	}
	inBothModesAndProtocols(t, func(t *testing.T, p *pair, protocol int) {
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
		const arity = "-ERR Wrong number of args calling command from script script: on @user_script:"
		for source, want := range map[string]string{
			"\nreturn redis.call('get')":                             arity + "1.",
			"local function f()\nreturn redis.call('get')\nend\nf()": arity + "4.",
			"return arg":     "*[]",
			"error({err=1})": "-ERR unknown error script: on @user_script:1.",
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
