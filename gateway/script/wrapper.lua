-- The wrapper is put on the script's first line, so that line numbers stay
-- right: it must hold no comment that shares a line with code.
--
-- It hides the real API, whose errors name the backend user and whose SELECT
-- tells the database's number, by shadowing every global that leads there. It
-- is not the boundary: the real API can do only what the tenant's ACL user can.
--
-- It also adds up what the script's writes store, for the memory quota. The last
-- argument is the gateway's, and says how much room there is.
local _G, redis, server, loadstring, load, __leasehold = (function(globals, real, compile, prefix)
  local type, lower, find, sub, select, tonumber = type, string.lower, string.find, string.sub, select, tonumber
  local writes = '$WRITES'
  local room, limit = string.match(table.remove(ARGV), '^(%a*)(%d*)$')
  local wrote, added, most, largest = false, 0, 0, nil
  limit = tonumber(limit) or math.huge
  local function size(key)
    local bytes = real.pcall('memory', 'usage', key, 'samples', 64)
    return type(bytes) == 'number' and bytes or 0
  end
  local function scoped(call, ...)
    local name, first = ...
    name = type(name) == 'string' and #name > 5 and #name < 9 and lower(name)
    local kind = name == 'publish' and '$CHANNELS' or name == 'spublish' and '$SHARD_CHANNELS'
    if not (kind or name == 'select') or type(first) ~= 'string' and type(first) ~= 'number' then
      return call(...)
    elseif kind then
      return call('publish', prefix .. kind .. first, select(3, ...))
    elseif select('#', ...) > 2 then
      return call(...)
    elseif call ~= real.pcall then
      return true
    elseif first .. '' == '0' then
      return {ok = 'OK'}
    elseif string.match(first, '^-?[1-9]%d*$') then
      return {err = 'ERR DB index is out of range'}
    end
    return {err = 'ERR value is not an integer or out of range'}
  end
  local function metered(...)
    local name, first, count = ...
    name = type(name) == 'string' and lower(name) or ''
    if (name == 'srandmember' or name == 'hrandfield' or name == 'zrandmember') and (tonumber(count) or 0) < -$REPEATS then
      return {err = 'ERR value is out of range: a count below -$REPEATS would stall a node that others share'}
    end
    if name == 'xgroup' and type(first) == 'string' then name = name .. '|' .. lower(first) end
    local _, at = find(writes, ' ' .. name .. ':', 1, true)
    local kind = at and sub(writes, at + 1, at + 1)
    if not kind then
      return scoped(real.pcall, ...)
    elseif kind == '-' then
      wrote = true
      return real.pcall(...)
    end
    local args, n, key = {...}, select('#', ...), first
    if kind == '2' or name == 'rename' or name == 'renamenx' or name == 'smove' then
      key = args[3]
    elseif kind == '$' then
      key = nil
      for i = 3, n - 1 do
        local word = type(args[i]) == 'string' and lower(args[i])
        if word == 'store' or word == 'storedist' then key = args[i + 1] end
      end
      if not key then return real.pcall(...) end
    end
    if room == 'none' or room == 'finish' and not wrote and kind ~= '~' then
      return {err = "OOM command not allowed when used memory > 'maxmemory': the tenant is at its memory quota"}
    elseif added > limit then
      return {err = 'OOM the script has stored more than the memory quota allows one run; its earlier writes stand'}
    end
    wrote = true
    local bytes, reply = 64
    if kind == '+' or kind == '~' or kind == '?' and real.pcall('exists', key) == 1 then
      for i = 2, n do bytes = bytes + 16 + (type(args[i]) == 'string' and #args[i] * 1.25 or 8) end
      reply = real.pcall(...)
    else
      local before = size(key)
      reply = real.pcall(...)
      bytes = math.max(bytes, size(key) - before)
    end
    added = added + bytes
    if bytes > most then most, largest = bytes, key end
    return reply
  end
  local function send(...)
    local reply = metered(...)
    if type(reply) == 'table' and reply.err then
      reply.err = string.gsub(reply.err, 'User %S+ has no', 'This user has no')
      return reply, true
    end
    return reply
  end
  local function nothing() end
  local api = setmetatable({
    call = function(...)
      local reply, failed = send(...)
      if failed then error(reply) end
      return reply
    end,
    pcall = function(...) return (send(...)) end,
    acl_check_cmd = function(...) return scoped(real.acl_check_cmd, ...) end,
    log = nothing,
    set_repl = nothing
  }, {__index = real, __metatable = false})
  local G, loadstring, load = setmetatable({redis = api, server = api}, {__index = globals, __metatable = false})
  -- Code that compiles on its own cannot break out of the function put around it.
  function loadstring(code, name)
    local compiled, why = compile(code, name)
    if not compiled then return nil, why end
    return compile('local _G, redis, server, loadstring, load = ... return function(...) ' .. code .. '\nend', name or code)(G, api, api, loadstring, load)
  end
  function load(read, name)
    local pieces = {}
    for piece in read do
      if piece == '' then break end
      pieces[#pieces + 1] = piece
    end
    return loadstring(table.concat(pieces), name or '=(load)')
  end
  G._G, G.loadstring, G.load = G, loadstring, load
  return G, api, api, loadstring, load, function(result)
    if added == 0 then return result end
    return {{ok = string.format('$GREW%d', added)}, tostring(largest), result}
  end
end)(_G, redis, loadstring, '$PREFIX')
-- The script is an argument, so none of the locals below are in its scope.
return (function(script)
  local type, rawget, pcall, error, match = type, rawget, pcall, error, string.match
  local function message(value)
    value = type(value) == 'table' and rawget(value, 'err')
    return type(value) == 'string' and value
  end
  -- This words a raised error as the engine does. There is no debug library,
  -- but error() puts the position of any level of the stack before a message.
  local function describe(raised)
    local line = '$LINE'
    for level = 3, 7 do
      local _, position = pcall(error, '', level)
      line = match(position, '^user_script:(%d+)') or line
      if line ~= '$LINE' then break end
    end
    raised = message(raised) or type(raised) == 'table' and 'ERR unknown error' or 'ERR ' .. tostring(raised)
    return raised .. ' script: on @user_script:' .. line .. '.'
  end
  local ok, result = xpcall(script, describe)
  if not ok then
    result = {err = '$MARK' .. (type(result) == 'string' and result or 'ERR unknown error')}
  elseif message(result) then
    result = {err = '$MARK' .. message(result)}
  end
  return __leasehold(result)
end)(function(...)
