local wanted, floor, volatile, overhead = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == 'true', tonumber(ARGV[5])
local given, named, names = ARGV[6] == 'true', ARGV[7] == 'true', {}
local cursor, keys = ARGV[1], {unpack(ARGV, 11)}
if not given then cursor, keys = scan(cursor, tonumber(ARGV[8])) end

-- Idle times are whole seconds, so keys fall into few groups.
local seen, groups, times = 0, {}, {}
for _, key in ipairs(keys) do
  local idle = (not volatile or redis.pcall('pttl', key) ~= -1) and redis.pcall('object', 'idletime', key)
  if type(idle) == 'number' then
    seen = seen + 1
    if idle >= floor then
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

local freed, taken, most = 0, {}, seen * ARGV[10]
local function choose()
  for _, time in ipairs(times) do
    for _, key in ipairs(groups[0 - time]) do
      if freed >= wanted or #names >= most or #names > 0 and spent(0.8) then return end
      local size = not taken[key] and redis.pcall('memory', 'usage', key, 'samples', 64)
      if type(size) == 'number' then names[#names + 1], taken[key], freed = key, true, freed + size + overhead end
    end
  end
end
choose()
relabel(ARGV[9], 'del', 'evicted', #names, names[1])
for _, key in ipairs(names) do redis.call('unlink', key) end
return {cursor, #names, freed, named and names or {}}
