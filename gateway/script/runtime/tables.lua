-- These are the checks for functions that go through tables, or make them. See strings.lua.

-- Lua returns at most 8,000 values from one call.
local function checkSpread(...)
  spend(2000)
  return ...
end

-- This is for a function whose time cannot be told from its arguments: the clock is read after it.
local function checkAfter(...)
  spend(50000)
  return ...
end

local function checkConcat(...)
  local t, separator, from, to = ...
  if type(t) == 'table' then
    local gap, bytes, count = #(text(separator) or ''), 0, 0
    for i = integer(from) or 1, integer(to) or #t do
      local value = rawget(t, i)
      local kind = type(value)
      if kind ~= 'string' and kind ~= 'number' then break end
      bytes, count = bytes + gap + (kind == 'string' and #value or 12), count + (kind == 'string' and 1 or 14)
      if i % 4096 == 0 then check() end
    end
    spend(count * 40 + bytes * 2, bytes * 2)
  end
  return ...
end

-- Elements after the position are moved, even from far before the first.
local function checkInsert(...)
  local t, position = ...
  if type(t) == 'table' and select('#', ...) == 3 then spend(math.max(#t - (integer(position) or #t), 0) * 10) end
  return ...
end

local function checkRemove(...)
  local t, position = ...
  position = integer(position)
  if type(t) == 'table' and position and position > 0 and position < #t then spend((#t - position) * 10) end
  return ...
end

-- Some orders take a sort time by the square of the length, so a long list is shuffled first,
-- which cannot change the result. The script's own comparators and metamethods can be stopped.
local function checkSort(...)
  local t, comparator = ...
  if type(t) ~= 'table' or comparator ~= nil then return ... end
  local kind, count, bytes, seed = type(rawget(t, 1)), #t, 0, 1
  if kind ~= 'string' and kind ~= 'number' then return ... end
  for i = 1, count do
    local value = rawget(t, i)
    if type(value) ~= kind or value ~= value then return checkAfter(...) end
    if kind == 'string' then bytes = bytes + 200 + #value end
    if i % 4096 == 0 then check() end
  end
  for i = count > 256 and count or 0, 2, -1 do
    seed = seed * 48271 % 2147483647
    local other = seed % i + 1
    t[i], t[other] = t[other], t[i]
    if i % 4096 == 0 then check() end
  end
  spend((count * 40 + bytes / 8) * math.log(count) / math.log(2))
  return ...
end

-- The collector's settings are shared, so a call that would change one sets it to what it is.
local function checkCollect(...)
  local option = ...
  spend(50000)
  if option == 'stop' then return 'restart' end
  if option == 'setpause' or option == 'setstepmul' then return option, 200 end
  return ...
end

-- This returns how many of a string's bytes are of a class, going by a sample.
local function share(s, class)
  local found, seen = 0, 0
  for at = 1, #s, math.max(math.floor(#s / 16), 256) do
    local window = s:sub(at, at + 255)
    found, seen = found + select(2, window:gsub(class, '')), seen + #window
  end
  return found / seen * #s
end

-- An encoder writes a table out as often as it is referred to. Past its greatest depth it
-- either fails, or leaves tables out. Escapes can make a string six times as long, and a number
-- is slow to write as text.
local function spendOnEncoding(values, depth, isJSON)
  local count, bytes, printing = 0, 0, 0
  local function visit(t, level)
    for key, value in next, t do
      local kind = type(value)
      if kind == 'string' then
        bytes = bytes + #value + (isJSON and #value > 16384 and share(value, '%c') * 5 + share(value, '["/\\]') or 0)
      elseif kind == 'number' then
        printing = printing + (isJSON and 350 or 0)
      elseif kind == 'table' and (level < depth and visit(value, level + 1) or level == depth and isJSON) then
        return true
      end
      kind = type(key)
      if kind == 'string' then
        bytes = bytes + #key
      elseif kind == 'table' and level < depth and not isJSON then
        visit(key, level + 1)
      end
      count = count + 1
      if count % 1024 == 0 then check(count * 100 + printing + bytes * 2, (count * 4 + bytes) * 2) end
    end
  end
  visit(values, 0)
  spend(count * 100 + printing + bytes * 2, (count * 4 + bytes) * 2)
end

local function checkEncode(...)
  spendOnEncoding({...}, 1000, true)
  return ...
end

local function checkPack(...)
  spendOnEncoding({...}, 16, false)
  return ...
end

-- A decoder needs far more for each table and element than the bytes that stand for it.
local function checkDecode(...)
  local s = ...
  if type(s) == 'string' then
    local parts = #s > 16384 and share(s, '[[{]') * 80 + share(s, '[,:]') * 24 or #s * 4
    spend(#s * 3 + parts * 2, #s * 2 + parts)
  end
  return ...
end

local function checkUnpack(...)
  local s = ...
  if type(s) == 'string' then
    local bytes = #s * 2 + (#s > 16384 and share(s, '[\128-\159]') * 64 + share(s, '[%z\1-\8\192-\195]') * 24 or #s * 4)
    spend(bytes * 2, bytes)
  end
  return ...
end

local function checkStruct(...)
  local format, s = ...
  local bytes = #(text(format) or '') * 4 + (type(s) == 'string' and math.min(#s, 50000) or 0)
  spend(bytes)
  return ...
end
