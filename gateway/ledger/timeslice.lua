#!lua flags=allow-oom
local node, savings, debt, age, length, patience = ARGV[1], ARGV[2] + 0, ARGV[3] + 0, ARGV[4] + 0, ARGV[5] + 0, ARGV[6] + 0
local time = redis.call('time')
local now = time[1] * 1e6 + time[2]

local banned = 0
for i = 7, #ARGV do
  banned = math.max(banned, redis.call('hpttl', KEYS[2], 'fields', 1, ARGV[i])[1])
end

local free = tonumber(redis.call('hget', KEYS[1], node)) or 0
free = math.max(math.max(free, now - savings - age) + debt, now - savings)
local wait = free - now
local granted = banned == 0 and wait <= patience
if granted then free = free + length end
if debt ~= 0 or granted and length > 0 then
  redis.call('hsetex', KEYS[1], 'px', math.ceil(math.max(free - now, 0) / 1000) + 1000, 'fields', 1, node, string.format('%d', free))
end
return {granted and 1 or 0, wait, banned}
