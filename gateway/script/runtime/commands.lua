-- These stand in for the engine's API, whose errors name the backend user and whose SELECT
-- tells the database's number. They are not the boundary: the engine's own API can do only
-- what the tenant's ACL user can.
--
-- Each command has a handler, which takes its words and returns its reply, be that an error.

-- This returns what the words of a command may take when they are stored. The engine
-- copies each, and all of them can be one long string.
local function weigh(...)
  local words, bytes = {...}, 64
  for i = 2, select('#', ...) do
    local word = words[i]
    bytes = bytes + (type(word) == 'string' and 16 + #word * 1.25 or 24)
  end
  if bytes > 16384 then check(bytes, bytes) end
  return bytes
end

-- No word is longer than the heap.
local function forward(...)
  if select('#', ...) * gcinfo() * 1024 > maxBytes then weigh(...) end
  return redis.pcall(...)
end

local function remove(...)
  wrote = true
  return forward(...)
end

-- This returns the words of PUBLISH or SPUBLISH with the tenant's own name for the channel.
local function scoped(...)
  local name, channel = ...
  if type(channel) ~= 'string' and type(channel) ~= 'number' then return ... end
  return 'publish', (#name == 7 and channels or shardChannels) .. channel, select(3, ...)
end

local function publish(...)
  return forward(scoped(...))
end

-- This returns the engine's number for one of the tenant's databases, or else nothing and an error.
-- A script must not go on in another database than it would on Valkey, so then the run is stopped.
local function numberOf(index)
  index = index .. ''
  local value = (index == '0' or index:find('^-?[1-9]%d*$')) and #index < 20 and tonumber(index)
  if not value then return nil, {err = 'ERR value is not an integer or out of range'} end
  if value < -2 ^ 31 or value >= 2 ^ 31 then
    return nil, {err = 'ERR value is out of range, value must between -2147483648 and 2147483647'}
  end
  local databases = argument:match('^[^;]*', reachAt + 1)
  local number = value >= 0 and databases:match(' ' .. index .. '=(%d+)')
  if number then return number end
  if value >= 0 and value < (tonumber(databases:match('^%d+')) or 16) then
    stopped = {err = 'ERR the script cannot have database ' .. index .. ', which is over the quota databases or not yet in use; SELECT it once outside the script'}
    check()
  end
  return nil, {err = 'ERR DB index is out of range'}
end

local function selectDatabase(...)
  local name, index = ...
  if select('#', ...) ~= 2 or type(index) ~= 'string' and type(index) ~= 'number' then return forward(...) end
  local number, refusal = numberOf(index)
  return refusal or forward(name, number)
end

local function moveToDatabase(...)
  local name, key, index = ...
  if select('#', ...) ~= 3 or type(index) ~= 'string' and type(index) ~= 'number' then return forward(...) end
  local number, refusal = numberOf(index)
  return refusal or remove(name, key, number)
end

-- This runs a command whose time depends on what is stored. One that would take longer than
-- any run may is refused, and one that this run has no time or memory left for stops it.
local function predicted(predict, name, handler, ...)
  local ok, refusal, micros, _, bytes = pcall(predict, redis.pcall, maxMillis, name, {...})
  if ok and refusal then return {err = refusal} end
  if ok and micros > 1000 then check(micros * 1e3 + 2 * bytes, bytes) end
  return handler(...)
end

-- This is the handler of a command that the source does not spell out.
local function classify(...)
  local name, subcommand = ...
  if type(name) ~= 'string' or #name > 32 then return forward(...) end
  name = name:lower()
  local _, at = handling:find(' ' .. name .. ':', 1, true)
  if at and handling:sub(at + 1, at + 1) == '|' then
    name = type(subcommand) == 'string' and #subcommand <= 32 and name .. '|' .. subcommand:lower() or ''
    _, at = handling:find(' ' .. name .. ':', 1, true)
  end
  local index, slow = handling:match('^(%d+)(!?)', at and at + 1 or 1)
  local handler = handlers[tonumber(index)] or forward
  if slow == '!' then return predicted(predictAny, name, handler, ...) end
  if not name:find('|', 1, true) and name ~= '' then commands[(...)] = handler end
  return handler(...)
end

-- This makes redis.call or redis.pcall. There are no finders where a run may use any key.
--
-- One command can be slow, so the clock is read after it. That costs as much as a quick
-- command, which is one that can be slow only by bringing much onto the heap.
local function sender(raises)
  return function(...)
    if stopped then check() end
    local name = ...
    local handler, refusal = quick[name], finders and (finders[name] or finderOf(name))(...)
    local reply, fuel = refusal or (handler or commands[name] or classify)(...), run.fuel - 2000
    run.fuel = fuel
    if fuel < 0 or not handler or gcinfo() - heap > 64 then check() end
    if reply and type(reply) == 'table' and reply.err then
      reply.err = reply.err:gsub('User %S+ has no', 'This user has no')
      if raises then error(reply) end
    end
    return reply
  end
end

local call = sender(true)

local protectedCall = sender(false)

local function checkPermission(...)
  local name = type((...)) == 'string' and #(...) <= 32 and (...):lower()
  weigh(...)
  if name == 'select' and select('#', ...) == 2 then return true end
  if name == 'move' and select('#', ...) == 3 then return (redis.acl_check_cmd('del', (select(2, ...)))) end
  if name == 'publish' or name == 'spublish' then return (redis.acl_check_cmd(scoped(...))) end
  return (redis.acl_check_cmd(...))
end

-- The node's log and its replication are shared, so the engine sees only calls that it refuses.
local function log(...)
  local level = tonumber((...))
  if select('#', ...) < 2 or not (level and level > -1 and level < 4) then redis.log(...) end
end

local function setReplication(...)
  redis.set_repl(...)
  redis.set_repl(redis.REPL_ALL)
end

local function refuseCode()
  error({err = 'ERR loadstring and load are refused, since code that they compile could not be stopped at max_command_ms; write it into the source.'})
end
