#!lua flags=allow-oom
-- Grants write credit, and elects the gateway that measures next. doc.go describes the keys and fields.
local credit, gatewayCredit, candidates = KEYS[1], KEYS[2], KEYS[3]
local gateway, held, asked, eager = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == 'true'
local maxAge, ttl, term, most, debt = tonumber(ARGV[5]), ARGV[6], ARGV[7], tonumber(ARGV[8]), tonumber(ARGV[9])
local time = redis.call('time')
local now = time[1] * 1000 + time[2] / 1000

local state = redis.call('hmget', credit, 'pool', 'issued', 'out', 'began', 'reading', 'meter', 'term', 'author')
local pool, issued, out, began = (state[1] or 0) + 0, (state[2] or 0) + 0, (state[3] or 0) + 0, (state[4] or 0) + 0
local meter, since = state[6], (state[7] or 0) + 0

local granted = math.min(asked, math.max(pool - debt, 0))
if granted > 0 and granted < tonumber(ARGV[10]) then granted = 0 end
pool, out = pool - granted - debt, out + granted + debt
held = held + granted
redis.call('hsetex', gatewayCredit, 'px', ttl, 'fields', 1, gateway, held)

local noted = redis.call('scard', candidates)
if #ARGV > 10 and noted < most then noted = noted + redis.call('sadd', candidates, unpack(ARGV, 11)) end

local answer = {granted, redis.call('hlen', gatewayCredit), math.ceil(now - began), state[5] or '', 0, 0}
if meter and meter ~= gateway and now - since < term + 0 then
  answer[5] = math.ceil(now - since)
elseif now - began > maxAge or noted >= most / 2 or eager and (pool < issued / 2 or granted < asked) then
  -- This gateway is elected. Its measurement may miss any write that is paid with the credit held now.
  out = 0
  for _, amount in ipairs(redis.call('hvals', gatewayCredit)) do out = out + amount end
  -- Candidates stay in 'unread' until a measurement is published, in case the elected gateway dies.
  local unread = redis.call('hget', credit, 'unread')
  for _, name in ipairs(unread and cmsgpack.unpack(unread) or {}) do
    if noted < 2 * most then noted = noted + redis.call('sadd', candidates, name) end
  end
  local names = redis.call('smembers', candidates)
  redis.call('hset', credit, 'meter', gateway, 'term', now, 'unread', cmsgpack.pack(names))
  answer[6] = {out - held, state[8] ~= gateway and redis.call('hget', credit, 'notes') or '', names}
  redis.call('del', candidates)
end
redis.call('hset', credit, 'pool', pool, 'out', out)
return answer
