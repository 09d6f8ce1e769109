#!lua flags=allow-oom
local gateway, claim = ARGV[1], cjson.decode(ARGV[2])
local time = redis.call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local others, held, leased = {}, 0, 0
local all = redis.call('hgetall', KEYS[1])
for i = 1, #all, 2 do
  if all[i] ~= gateway then
    local other = cjson.decode(all[i + 1])
    if other.lapses < now then other.rates = {} end
    others[#others + 1], held, leased = other, held + other.held, leased + other.connections
  end
end

-- This is max-min fairness: gateways that ask for less than an even part get what they ask for, and the others
-- divide the rest. Another gateway keeps its share until it next asks, so the sum never passes the quota.
local function share(rate)
  local demands, free = {rate.demand}, rate.quota
  for _, other in ipairs(others) do
    local theirs = other.rates[rate.name]
    if theirs then demands[#demands + 1], free = theirs[1], free - theirs[2] end
  end
  table.sort(demands)
  local left, due = rate.quota, nil
  for i, demand in ipairs(demands) do
    local even = left / (#demands - i + 1)
    if demand > even then
      due = math.min(rate.demand, even)
      break
    end
    left = left - demand
  end
  return math.max(0, math.min(due or rate.demand + left / #demands, free))
end

local mine = {lapses = now + ARGV[3], rates = {}, held = claim.held}
local granted = {#others + 1, 0}
for i, rate in ipairs(claim.rates) do
  local part = share(rate)
  mine.rates[rate.name], granted[i + 2] = {rate.demand, part}, tostring(part)
end

local wanted = claim.held + claim.joining
local spare = math.min(claim.spare, math.floor(math.max(0, claim.quota - held - wanted) / 8))
mine.connections = math.max(claim.held, math.min(wanted + spare, claim.quota - leased))
granted[2] = mine.connections

if mine.connections == 0 and #claim.rates == 0 then
  redis.call('hdel', KEYS[1], gateway)
else
  redis.call('hsetex', KEYS[1], 'px', ARGV[4], 'fields', 1, gateway, cjson.encode(mine))
end
return granted
