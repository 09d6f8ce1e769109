#!lua flags=no-writes,allow-cross-slot-keys
-- Describes keys until a budget of bytes is spent, with five values for each: its
-- type, its size, when it expires, its idle time, and its content. The content is 0
-- for a key that is too large for this, or whose type cannot be given in that form.
local form, largest, budget = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local call, pcall = redis.call, redis.pcall

local items = {
  string = function(key) return {call('get', key)} end,
  list = function(key) return call('lrange', key, 0, -1) end,
  set = function(key) return call('smembers', key) end,
  zset = function(key) return call('zrange', key, 0, -1, 'withscores') end,
  hash = function(key)
    local pairs, all = call('hgetall', key), {}
    for from = 1, #pairs, 1000 do
      local fields = {}
      for i = from, math.min(from + 999, #pairs), 2 do fields[#fields + 1] = pairs[i] end
      local times = ARGV[4] == 'true' and call('hpexpiretime', key, 'fields', #fields, unpack(fields)) or {}
      for i, field in ipairs(fields) do
        local n = #all
        all[n + 1], all[n + 2], all[n + 3] = field, pairs[from + 2 * i - 1], times[i] or -1
      end
    end
    return all
  end,
  stream = function(key)
    local all, info = {}, call('xinfo', 'stream', key)
    for _, entry in ipairs(call('xrange', key, '-', '+')) do
      all[#all + 1] = entry[1]
      all[#all + 1] = #entry[2]
      for _, word in ipairs(entry[2]) do all[#all + 1] = word end
    end
    for i = 1, #info, 2 do
      if info[i] == 'last-generated-id' then all[#all + 1] = info[i + 1] end
    end
    return all
  end,
}

local found, n = {}, 0
for i = 5, #ARGV do
  local key = ARGV[i]
  local kind, size, expires, idle, content = call('type', key).ok, 0, -1, 0, 0
  if kind ~= 'none' and form ~= 'type' then
    size, expires, idle = call('memory', 'usage', key, 'samples', 32), call('pexpiretime', key), pcall('object', 'idletime', key)
    if type(idle) ~= 'number' then idle = 0 end
    -- Lua's numbers would round such a time.
    if expires > 2 ^ 53 then
      expires = -1
    elseif size <= largest then
      content, budget = form == 'dump' and call('dump', key) or items[kind] and items[kind](key) or 0, budget - size
    end
    if kind == 'stream' and #call('xinfo', 'groups', key) > 0 then kind = 'stream with groups' end
  end
  found[n + 1], found[n + 2], found[n + 3], found[n + 4], found[n + 5] = kind, size, expires, idle, content
  n = n + 5
  if budget < 0 then break end
end
return found
