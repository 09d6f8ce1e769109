#!lua flags=allow-oom
local credit, holders, suspects = KEYS[1], KEYS[2], KEYS[3]
local gateway, held, asked, eager = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == 'true'
local oldest, lapse, term, most, debt = tonumber(ARGV[5]), ARGV[6], ARGV[7], tonumber(ARGV[8]), tonumber(ARGV[9])
local time = redis.call('time')
local now = time[1] * 1000 + time[2] / 1000

local state = redis.call('hmget', credit, 'pool', 'issued', 'out', 'began', 'reading', 'meter', 'term', 'author')
local pool, issued, out, began = (state[1] or 0) + 0, (state[2] or 0) + 0, (state[3] or 0) + 0, (state[4] or 0) + 0
local meter, since = state[6], (state[7] or 0) + 0

local granted = math.min(asked, math.max(pool - debt, 0))
if granted > 0 and granted < tonumber(ARGV[10]) then granted = 0 end
pool, out = pool - granted - debt, out + granted + debt
held = held + granted
redis.call('hsetex', holders, 'px', lapse, 'fields', 1, gateway, held)

local noted = redis.call('scard', suspects)
if #ARGV > 10 and noted < most then noted = noted + redis.call('sadd', suspects, unpack(ARGV, 11)) end

local answer = {granted, redis.call('hlen', holders), math.ceil(now - began), state[5] or '', 0, 0}
if meter and meter ~= gateway and now - since < term + 0 then
  answer[5] = math.ceil(now - since)
elseif now - began > oldest or noted >= most / 2 or eager and (pool < issued / 2 or granted < asked) then
  -- The reading may miss whatever is spent of the credit that is out now.
  out = 0
  for _, amount in ipairs(redis.call('hvals', holders)) do out = out + amount end
  -- Suspects stay in 'unread', as far as they fit, until a reading is published.
  local unread = redis.call('hget', credit, 'unread')
  for _, name in ipairs(unread and cmsgpack.unpack(unread) or {}) do
    if noted < 2 * most then noted = noted + redis.call('sadd', suspects, name) end
  end
  local names = redis.call('smembers', suspects)
  redis.call('hset', credit, 'meter', gateway, 'term', now, 'unread', cmsgpack.pack(names))
  answer[6] = {out - held, state[8] ~= gateway and redis.call('hget', credit, 'notes') or '', names}
  redis.call('del', suspects)
end
redis.call('hset', credit, 'pool', pool, 'out', out)
return answer
