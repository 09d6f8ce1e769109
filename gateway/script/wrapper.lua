-- The wrapper is put on the script's first line, so that line numbers stay
-- right: it must hold no comment that shares a line with code.
--
-- It hides the real API, whose errors name the backend user and whose SELECT
-- tells the database's number, by shadowing every global that leads there. It
-- is not the boundary: the real API can do only what the tenant's ACL user can.
local _G, redis, server, loadstring, load = (function(globals, real, compile, prefix)
  local type, lower, select = type, string.lower, select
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
  local function send(...)
    local reply = scoped(real.pcall, ...)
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
  return G, api, api, loadstring, load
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
    return {err = '$MARK' .. (type(result) == 'string' and result or 'ERR unknown error')}
  end
  if message(result) then return {err = '$MARK' .. message(result)} end
  return result
end)(function(...)
