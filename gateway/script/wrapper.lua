-- The wrapper is put on the script's first line, so that line numbers stay
-- right: it must hold no comment that shares a line with code.
--
-- It is a courtesy, not the boundary. A script can reach the real API through
-- _G, and can then do only what the tenant's ACL user can.
local redis = (function(real, prefix)
  local type, lower, select = type, string.lower, select
  local function send(...)
    local name, first = ...
    name = type(name) == 'string' and #name > 5 and #name < 9 and lower(name)
    local kind = name == 'publish' and '$CHANNELS' or name == 'spublish' and '$SHARD_CHANNELS'
    local reply
    if kind and (type(first) == 'string' or type(first) == 'number') then
      reply = real.pcall('publish', prefix .. kind .. first, select(3, ...))
    elseif name == 'select' then
      reply = tonumber(first) == 0 and {ok = 'OK'} or {err = 'ERR DB index is out of range'}
    else
      reply = real.pcall(...)
    end
    if type(reply) == 'table' and reply.err then
      reply.err = string.gsub(reply.err, 'User %S+ has', 'This user has')
      return reply, true
    end
    return reply
  end
  local function nothing() end
  return setmetatable({
    call = function(...)
      local reply, failed = send(...)
      if failed then error(reply) end
      return reply
    end,
    pcall = function(...) return (send(...)) end,
    log = nothing,
    set_repl = nothing
  }, {__index = real})
end)(redis, '$PREFIX')
local server = redis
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
