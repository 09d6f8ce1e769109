-- These handlers add up what a run stores, and hold it to its allowance from the memory quota.

-- denied is the size of the largest write that the allowance had no room for. largest is
-- the key of the largest that ran, which took most.
local added, denied, most, largest = 0, 0, 0

local function usage(key)
  return tonumber((redis.pcall('memory', 'usage', key, 'samples', 64))) or 0
end

-- This returns the size of a key that is about to be replaced. One with an expiry may be in borrowed memory, where
-- a key without one must not be, so nothing is given back for it.
local function replaced(key)
  if lastingBytes > 0 and (tonumber((redis.pcall('pttl', key))) or 0) > 0 then return 0 end
  return usage(key)
end

-- This returns what a command that stores a result must have room for. That is its sources too, if
-- they expire and are larger than the quota.
local function weighResult(...)
  local bytes = 0
  for _, word in ipairs(lastingBytes > 0 and {select(2, ...)} or {}) do
    if type(word) == 'string' or type(word) == 'number' then bytes = bytes + usage(word) - replaced(word) end
  end
  return weigh(...) + (bytes > lastingBytes and bytes or 0)
end

-- store runs a command that is expected to add so many bytes to a key. If before is the
-- key's size, the command is charged what it does add, up to any bound. creeps says that
-- Valkey allows the command when it is full.
local function store(key, bytes, before, bound, creeps, ...)
  if room == noRoom or room == roomToFinish and not wrote and not creeps then
    return {err = "OOM command not allowed when used memory > 'maxmemory': the tenant is at its memory quota"}
  elseif added + bytes > allowance then
    denied = math.max(denied, bytes)
    return {err = 'OOM the script would store more than the memory quota has room for now; ' .. (wrote and 'its earlier writes stand' or 'it had written nothing')}
  end
  wrote = true
  local reply = redis.pcall(...)
  if before then bytes = math.min(math.max(usage(key) - before, 0), bound or math.huge) end
  added = added + bytes
  if bytes > most then most, largest = bytes, key end
  return reply
end

-- A loop that overwrites adds nothing, so small writes are measured once half of the allowance
-- has gone. A large one could be missed by the sample that MEMORY USAGE takes.
local function add(...)
  local _, key = ...
  local bytes = weigh(...)
  return store(key, bytes, added > allowance / 2 and bytes < 512 and usage(key), bytes, false, ...)
end

local function replace(...)
  local _, key = ...
  local bytes = weigh(...)
  local before = added + bytes > allowance / 2 and replaced(key)
  return store(key, math.max(bytes - (before or 0), 0), before, nil, false, ...)
end

-- PERSIST, and GETEX with that option.
local function persist(...)
  local name, key, option = ...
  if lastingBytes == 0 or name:lower() == 'getex' and (type(option) ~= 'string' or #option ~= 7) then return remove(...) end
  local bytes = usage(key) - replaced(key)
  if bytes == 0 then return remove(...) end
  return store(key, bytes, false, nil, false, ...)
end

local function addToMany(...)
  local _, key = ...
  return store(key, weigh(...), false, nil, false, ...)
end

local function move(...)
  local _, from, key = ...
  local reply = store(key, weigh(...), false, nil, false, ...)
  if lastingBytes > 0 and type(reply) == 'string' and redis.pcall('pttl', from) ~= -1 then added = added + #reply end
  return reply
end

local function creep(...)
  local _, key = ...
  return store(key, weigh(...), false, nil, true, ...)
end

local function creepToSecond(...)
  local _, _, key = ...
  return store(key, weigh(...), false, nil, true, ...)
end

-- A new stream or sorted set can take far more than its first element.
local function addOrCreate(...)
  local _, key = ...
  if redis.pcall('exists', key) == 1 then return add(...) end
  return store(key, weigh(...), 0, nil, false, ...)
end

local function storeInFirst(...)
  local _, key = ...
  return store(key, weighResult(...), replaced(key), nil, false, ...)
end

local dumped = {}

local function dump(...)
  local payload = forward(...)
  if payload then dumped[payload] = true end
  return payload
end

-- Valkey's check of a payload misses some that crash it. The gateway has checked the script's arguments.
local function restore(...)
  local _, _, _, payload = ...
  local known = type(payload) ~= 'string' or #payload <= 10 or dumped[payload]
  for i = 1, known and 0 or #ARGV do
    if ARGV[i] == payload then known = true end
  end
  spend(20 * #ARGV + (type(payload) == 'string' and 5 * #payload or 0))
  if known then return storeInFirst(...) end
  return {err = "ERR in a script RESTORE takes only one of the script's arguments, or what DUMP gave in the same run"}
end

local function storeInSecond(...)
  local _, _, key = ...
  return store(key, weighResult(...), (...):lower() == 'bitop' and replaced(key) or usage(key), nil, false, ...)
end

local function storeIfAsked(...)
  local words, key = {...}
  for i = 3, #words - 1 do
    local word = type(words[i]) == 'string' and #words[i] < 10 and words[i]:lower()
    if word == 'store' or word == 'storedist' then key = words[i + 1] end
  end
  if not key then return forward(...) end
  return store(key, weighResult(...), replaced(key), nil, false, ...)
end

-- SETRANGE, SETBIT and BITFIELD pad a string up to an offset. The engine refuses one past 512 MiB.
local function pad(...)
  local words, bytes = {...}, weigh(...)
  local name, key, length = words[1]:lower(), words[2], tonumber(words[3]) or 0
  if name == 'setbit' then length = length / 8 end
  for i = 3, name == 'bitfield' and #words - 2 or 0 do
    local word, offset = type(words[i]) == 'string' and #words[i] < 7 and words[i]:lower(), words[i + 2]
    if word == 'set' or word == 'incrby' then
      local bits = tonumber(offset) or (tonumber(tostring(offset):match('^#(%d+)$')) or 0) * (tonumber(tostring(words[i + 1]):sub(2, 3)) or 0)
      length = math.max(length, bits / 8)
    end
  end
  local padding = length <= 2 ^ 29 and math.max(length - (tonumber((redis.pcall('strlen', key))) or length), 0) or 0
  if added + padding <= allowance then spend(padding) end
  return store(key, bytes + padding, usage(key), nil, false, ...)
end
