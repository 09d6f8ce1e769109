#!lua flags=allow-oom
local curve, samples = KEYS[1], KEYS[2]
local gateway, batch, summary, patience = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local time = redis.call('time')
local now, micros = time[1] * 1000 + math.floor(time[2] / 1000), time[1] .. ('%06d'):format(time[2])

local state, waiting = redis.call('hmget', curve, 'merger', 'visited', 'summary'), redis.call('hlen', samples)
-- The merging gateway does not call while it has nothing to do, so it is replaced only once batches pile up.
if state[1] and state[1] ~= gateway and (now - state[2] < patience or waiting < 8) then
  if batch ~= '' and waiting < 128 then redis.call('hsetex', samples, 'ex', 600, 'fields', 1, micros, batch) end
  return {0, now, state[3] or ''}
end

local continues = state[1] == gateway and summary ~= ''
redis.call('hsetex', curve, 'ex', 3600, 'fields', 3, 'merger', gateway, 'visited', now, 'summary', continues and summary or state[3] or '')
local answer = {1, now, not continues and state[3] or '', micros, batch}
if waiting > 0 then
  for _, field in ipairs(redis.call('hgetall', samples)) do answer[#answer + 1] = field end
  redis.call('del', samples)
end
return answer
