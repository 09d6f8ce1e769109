-- This goes before each of the meter's scripts, to keep it to one short step. Limiting the number of keys is not
-- enough, since a key with a long name or an elaborate value takes far longer than others.

-- An adopted Redis can lack the clock. No other tenant waits for such a node.
local timed, clock = pcall(function() return os.clock end)
if not timed or not clock then clock = function() return 0 end end
local began = clock()

-- spent reports whether the script has used a part of its 3 ms of the node's time.
local function spent(part) return clock() - began > 0.003 * part end

-- scan returns the next cursor, about count live keys, and the bytes of their names. It
-- gives fewer once half of the time is spent. The node deletes the expired keys that it passes.
local function scan(cursor, count)
  local keys, n, bytes = {}, 0, 0
  repeat
    local page = redis.call('scan', cursor, 'count', '8')
    cursor = page[1]
    for _, key in ipairs(page[2]) do
      n, bytes = n + 1, bytes + #key
      keys[n] = key
    end
  until cursor == '0' or n >= count or spent(0.5)
  return cursor, keys, bytes
end
