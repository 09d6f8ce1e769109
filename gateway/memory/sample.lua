#!lua flags=allow-cross-slot-keys,no-writes
local how, count, depth, volatile = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == 'true'
local total, keys, cursor, least = redis.call('dbsize'), {}, '0', 0
if how == 'named' then
  keys = {unpack(ARGV, 6)}
elseif how == 'scan' then
  local page = redis.call('scan', ARGV[6], 'count', count)
  cursor, keys, least = page[1], page[2], tonumber(ARGV[7])
elseif total <= count + ARGV[6] then
  keys = redis.call('keys', '*')
else
  for i = 1, count do keys[i] = redis.call('randomkey') or '' end
end

-- A key can have expired, or be in a slot that is moving.
local found, n, longest, soonest = {total, cursor, -1}, 3, tonumber(ARGV[5]), math.huge
for _, key in ipairs(keys) do
  local size = redis.pcall('memory', 'usage', key, 'samples', depth)
  if type(size) == 'number' and size >= least then
    local ttl = redis.pcall('pttl', key)
    -- MEMORY USAGE also counts a key that is past its time, for which PTTL gives -2.
    if type(ttl) == 'number' and ttl ~= -1 and ttl < soonest then soonest, found[3] = ttl, math.max(ttl, 0) end
    local idle = (not volatile or ttl ~= -1) and redis.pcall('object', 'idletime', key)
    found[n + 1], found[n + 2], found[n + 3] = #key <= longest and key, size, type(idle) == 'number' and idle or -1
    n = n + 3
  end
end
return found
