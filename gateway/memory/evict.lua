-- Evicts the idlest keys of one page. eviction.evictCall builds the arguments. The reply is the next cursor, the
-- number of evicted keys, their bytes, and their names if those are wanted.
local cursor, wantedBytes, minIdle = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local volatile, keyOverhead, keysGiven, namesWanted = ARGV[4] == 'true', tonumber(ARGV[5]), ARGV[6] == 'true', ARGV[7] == 'true'
local pageKeys, relabelChannel, pageShare = tonumber(ARGV[8]), ARGV[9], tonumber(ARGV[10])
local keys = {unpack(ARGV, 11)}
if not keysGiven then cursor, keys = scan(cursor, pageKeys) end

-- Group the evictable keys by idle time. Idle times are whole seconds, so there are few groups to sort. The times
-- are negated, which sorts the idlest first.
local evictable, groups, times = 0, {}, {}
for _, key in ipairs(keys) do
  local idle = (not volatile or redis.pcall('pttl', key) ~= -1) and redis.pcall('object', 'idletime', key)
  if type(idle) == 'number' then
    evictable = evictable + 1
    if idle >= minIdle then
      local group = groups[idle]
      if not group then
        group = {}
        groups[idle], times[#times + 1] = group, -idle
      end
      group[#group + 1] = key
    end
  end
end
table.sort(times)

-- Choose keys until they free enough, or are the page's share, or time is short. SCAN can return a key twice.
local names, freed, taken, most = {}, 0, {}, evictable * pageShare
local function choose()
  for _, time in ipairs(times) do
    for _, key in ipairs(groups[0 - time]) do
      if freed >= wantedBytes or #names >= most or #names > 0 and spent(0.8) then return end
      local size = not taken[key] and redis.pcall('memory', 'usage', key, 'samples', 64)
      if type(size) == 'number' then names[#names + 1], taken[key], freed = key, true, freed + size + keyOverhead end
    end
  end
end
choose()

-- Subscribers to keyspace events must see these deletions as "evicted", not as "del".
relabel(relabelChannel, 'del', 'evicted', #names, names[1])
for _, key in ipairs(names) do redis.call('unlink', key) end
return {cursor, #names, freed, namesWanted and names or {}}
