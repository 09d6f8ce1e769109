-- These functions count the elements that a command will go through. Each returns
-- how many it is sure of, and how many there could be with other arguments. They
-- see the command's lower-case name, its words as a, and call, which is redis.pcall, and
-- may set replyBytes.
--
-- Only the functions that a command needs are sent, all on one line. So a blank line
-- separates them, each follows those that it uses, and no comment shares a line with code.

-- The command itself will report a key of the wrong type.
local function number(...)
  return tonumber((call(...))) or 0
end

local function length(key)
  local counter = ({list = 'llen', set = 'scard', zset = 'zcard', hash = 'hlen', stream = 'xlen', string = 'strlen'})[call('type', key).ok]
  return counter and number(counter, key) or 0
end

-- This returns the word after the last use of a keyword, or an empty one, and the keyword's position.
local function option(keyword, from)
  for i = #a, from, -1 do
    local word = a[i]
    if type(word) == 'string' and #word == #keyword and word:lower() == keyword then return tostring(a[i + 1] or ''), i end
  end
end

local function whole(counter)
  local n = number(counter, a[2])
  return n, n
end

-- A search may end at the first element, unless it is to find them all.
local function search(all)
  local n = number('llen', a[2])
  return all and n or 0, n
end

local function ranks(counter, at)
  local n, start, stop = number(counter, a[at]), tonumber(a[at + 1]) or 0, tonumber(a[at + 2]) or 0
  return math.min(stop < 0 and n + stop or stop, n - 1) - math.max(start < 0 and n + start or start, 0) + 1, n
end

-- The bounds come in either order. A small key is not worth counting.
local function between(counter, at)
  local n = number('zcard', a[at])
  if n < 1000 then return 0, n end
  local found = math.max(number(counter, a[at], a[at + 1], a[at + 2]), number(counter, a[at], a[at + 2], a[at + 1]))
  local offset, position = option('limit', at + 3)
  local most = offset and tonumber(a[position + 2]) or -1
  found = found - (tonumber(offset) or 0)
  return most < 0 and found or math.min(found, most), n
end

local function zrange(at)
  local counter = option('byscore', at + 3) and 'zcount' or option('bylex', at + 3) and 'zlexcount'
  if counter then return between(counter, at) end
  return ranks('zcard', at)
end

-- Comparing text, and looking up a key for each element, each take about as long as the rest.
local function sort()
  local n, by, limited, passes = length(a[2]), option('by', 3), option('limit', 3), 1
  if by and not by:find('*', 1, true) then
    passes = limited and 0 or 0.5
  elseif by or option('alpha', 3) then
    passes = 2
  end
  for i = 3, limited and 0 or #a do
    if tostring(a[i]):lower() == 'get' then passes = passes + 1 end
  end
  return n * passes, n * 4
end

local function counted(at)
  return at + 1, math.min(at + (tonumber(a[at]) or 0), #a)
end

-- Of very many keys an even sample stands for all.
local function total(from, to)
  local step, sum, least = math.ceil((to - from + 1) / 256), 0
  for i = from, to, math.max(step, 1) do
    local n = length(a[i])
    sum, least = sum + n * step, math.min(least or n, n)
  end
  return sum, sum, least or 0
end

local function smallest(from, to)
  local _, _, least = total(from, to)
  return option('limit', to + 1) and 0 or least, least * math.max(to - from, 1)
end

local function first(from, to)
  local n = from <= to and length(a[from]) or 0
  return n, math.min(total(from, to), n * (to - from + 1))
end

local function product()
  local cells = number('strlen', a[2]) * number('strlen', a[3])
  return cells, cells
end

-- One large element among the few that are sampled would stand for many.
local function bytes()
  local n = number('memory', 'usage', a[2])
  if n > 4e6 then n = number('memory', 'usage', a[2], 'samples', 1000) end
  return n, n
end

-- This passes on the counts of a command that answers with the elements, and notes their size.
local function copied(sure, most)
  if sure >= 8 then replyBytes = bytes() * 0.75 * sure / most end
  return sure, most
end

-- A negative count repeats members.
local function random()
  local wanted = tonumber(a[3]) or 1
  if math.abs(wanted) < 2 then return 0, 0 end
  local n = length(a[2])
  if wanted > 0 or n == 0 then return wanted < n and math.min(wanted, n - wanted) or n / 8, n end
  copied(-wanted, n)
  return -wanted, -wanted
end

-- MEMORY USAGE and XINFO STREAM take 0 for all the elements.
local function sampled(keyword)
  local n, wanted = length(a[3]), tonumber((option(keyword, 4))) or 1
  return wanted == 0 and n or math.min(wanted, n), n
end

-- Members spread evenly through the key show how much of it lies in the area. The
-- centre is a longitude and a latitude, or a member. A box counts as the circle inside it.
local function near(at, x, y, sized, box)
  local n, samples, inside = number('zcard', a[at]), 16, 0
  if n < 1000 or option('any', sized + 2) then return 0, n end
  local function place(member)
    local found = call('geopos', a[at], member)[1] or {}
    return tonumber(type(found[1]) == 'table' and found[1].double or found[1]), tonumber(type(found[2]) == 'table' and found[2].double or found[2])
  end
  if y then x, y = tonumber(x), tonumber(y) else x, y = place(x or '') end
  local radius, unit = tonumber(a[sized]) or 0, a[sized + 1]
  if box then radius, unit = math.min(radius, tonumber(unit) or 0) / 2, a[sized + 2] end
  radius = radius * (({m = 1, km = 1000, mi = 1609, ft = 0.3})[tostring(unit):lower()] or 0)
  for i = 1, x and y and samples or 0 do
    local rank = math.floor(n * (i - 0.5) / samples)
    local u, v = place(call('zrange', a[at], rank, rank)[1])
    local sin, cos, rad = math.sin, math.cos, math.rad
    if u and 6372797 * math.acos(math.min(sin(rad(y)) * sin(rad(v)) + cos(rad(y)) * cos(rad(v)) * cos(rad(u - x)), 1)) <= radius then inside = inside + 1 end
  end
  return n * math.max(inside - 1, 0) / (samples - 1), n
end

local function geosearch(at)
  local x, from = option('fromlonlat', at + 1)
  local _, box = option('bybox', at + 1)
  local _, circle = option('byradius', at + 1)
  return near(at, x or option('frommember', at + 1), from and a[from + 2], (box or circle or #a) + 1, box)
end

-- Only a range that covers the whole stream is sure of its length.
local function entries(key, from, to, count)
  local n = number('xlen', key)
  if n < 1000 then return 0, n end
  local function ms(id) return id == '-' and 0 or id == '+' and math.huge or tonumber(tostring(id):match('^%(?(%d+)')) or -1 end
  local oldest, newest = call('xrange', key, '-', '+', 'count', 1)[1][1], call('xrevrange', key, '+', '-', 'count', 1)[1][1]
  count = tonumber(count) or 0
  return ms(from) >= 0 and ms(from) <= ms(oldest) and ms(to) >= ms(newest) and math.min(count > 0 and count or n, n) or 0, n
end

-- A group's lag is the entries that it has yet to read. The reply is a list or, in RESP3, a map.
local function streams()
  local at, count = name == 'xread' and 2 or 5
  while a[at] and tostring(a[at]):lower() ~= 'streams' do
    if tostring(a[at]):lower() == 'count' then count = tonumber(a[at + 1]) end
    at = at + 1
  end
  local keys, sure, all = math.floor((#a - at) / 2), 0, 0
  for i = at + 1, at + math.min(keys, 256) do
    local found, n = entries(a[i], name == 'xread' and a[i + keys] or '$', '+', count)
    for _, group in ipairs(a[i + keys] == '>' and n >= 1000 and call('xinfo', 'groups', a[i]) or {}) do
      local facts = group.map or {name = group[2], lag = group[12]}
      if facts.name == a[3] then found = math.min(tonumber(facts.lag) or 0, (count or 0) > 0 and count or n) end
    end
    sure, all = sure + found, all + n
  end
  return sure, all
end

local function pending(count)
  local n = tonumber(call('xpending', a[2], a[3])[1]) or 0
  return math.min(tonumber(count or 0) or 0, n), n
end

-- What a pattern costs depends on the names, so it is timed on a few of them. This
-- returns the nanoseconds that it adds for a name.
local function matching(pattern, ...)
  if not pattern or #(tostring(pattern):match('%*(.*)') or '') <= $LIGHT and #tostring(pattern) < 256 then return 0 end
  local words, began = {...}, os.clock()
  local names = #(call(...)[2] or '')
  local plain = os.clock() - began
  words[#words + 1] = 'match'
  words[#words + 1] = pattern
  call(unpack(words))
  return math.max(os.clock() - began - 2 * plain - 1e-4, 0) * 1e9 / math.max(names, 1)
end

local function keys()
  local n = number('dbsize')
  n = n * (1 + matching(name == 'keys' and a[2], 'scan', 0, 'count', 1) / 60)
  return n, n
end

local function scan()
  local from = name == 'scan' and 3 or 4
  local n, pattern = from == 3 and number('dbsize') or length(a[2]), option('match', from)
  local each = 1 + (from == 3 and matching(pattern, name, 0, 'count', 1) or matching(pattern, name, a[2], 0, 'count', 1)) / 150
  return math.min(tonumber((option('count', from))) or 10, n) * each, n * each
end

-- RANDOMKEY deletes expired keys until it draws a live one. A page of a scan, from
-- wherever the number of keys points, shows whether there is any.
local function expired()
  local n = number('dbsize')
  if n < 1000 or #(call('scan', n, 'count', 200)[2] or 'x') > 0 or number('dbsize') == n then return 0, 0 end
  return n, n
end
