-- Describes keys of one database: the 'named' ones, 'random' ones, or the big ones in a page of a 'scan'.
-- dbUsage.plan builds the arguments.
local how, count, depth, volatile = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == 'true'
local longest = tonumber(ARGV[5])

-- The reply begins with the database's number of keys, the scan's cursor, the least time to live, the number of
-- keys that were looked at, and the number of expired ones that were drawn. Four fields follow for each key: its
-- name unless that is too long, its bytes, its idle seconds or -1 if the policy does not evict it, and the entries
-- in its hash table.
local found, n, soonest = {0, '0', -1, 0, 0}, 5, math.huge

-- These count the entries of the types that have a hash table.
local counters = {set = 'scard', hash = 'hlen', zset = 'zcard'}

-- describe adds a key of at least some size. A key can have expired, or be in a slot that is moving.
local function describe(key, least)
  found[4] = found[4] + 1
  -- In a stream the depth applies to the groups, and again to each group's consumers.
  local samples = depth > 128 and redis.pcall('type', key).ok == 'stream' and '128' or ARGV[3]
  local size = redis.pcall('memory', 'usage', key, 'samples', samples)
  if type(size) ~= 'number' or size < least then return end
  local ttl = redis.pcall('pttl', key)
  -- MEMORY USAGE also counts a key that is past its time, for which PTTL gives -2.
  if type(ttl) == 'number' and ttl ~= -1 and ttl < soonest then soonest, found[3] = ttl, math.max(ttl, 0) end
  local idle = (not volatile or ttl ~= -1) and redis.pcall('object', 'idletime', key)
  local counter = how == 'named' and size > 65536 and counters[redis.pcall('type', key).ok]
  found[n + 1], found[n + 2], found[n + 3] = #key <= longest and key, size, type(idle) == 'number' and idle or -1
  found[n + 4], n = counter and tonumber((redis.pcall(counter, key))) or 0, n + 4
end

local function describeAll(keys, least)
  for _, key in ipairs(keys) do
    describe(key, least)
    if spent(1) then return end
  end
end

-- RANDOMKEY deletes expired keys until it draws a live one, which takes seconds just after a mass expiry. So a
-- scan must first find one live key for every 1,024 in the database, or 512 live keys, or 64 KiB of their names.
-- Otherwise nothing is looked at. If the scan reaches the end, all keys are described instead.
local function sample(few)
  local total = redis.call('dbsize')
  local needed = math.min(total / 1024, 512)
  local cursor, keys, bytes = scan('0', total <= few and math.huge or needed)
  if cursor == '0' then return describeAll(keys, 0) end
  if #keys < needed and bytes < 65536 then return end
  total = redis.call('dbsize')
  for _ = 1, count do
    describe(redis.call('randomkey') or '', 0)
    if spent(1) then break end
  end
  found[5] = total - redis.call('dbsize')
end

if how == 'named' then
  describeAll({unpack(ARGV, 6)}, 0)
elseif how == 'scan' then
  local cursor, keys = scan(ARGV[6], count)
  found[2] = cursor
  describeAll(keys, tonumber(ARGV[7]))
else
  sample(count + ARGV[6])
end
found[1] = redis.call('dbsize')
return found
