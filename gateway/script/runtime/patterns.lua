-- These are the checks for functions that match patterns. See strings.lua.
--
-- A call runs at once if even its worst case is short. But most patterns that could be slow are
-- quick on their real subjects, so the others are first matched here, in steps that can be stopped.
-- The engine then takes the same steps, in no more time.

-- This returns the position of the end of the set that begins at a position.
local function endOfSet(pattern, at)
  at = at + (pattern:sub(at + 1, at + 1) == '^' and 2 or 1)
  repeat
    spend(200)
    at = at + (pattern:sub(at, at) == '%' and 2 or 1)
  until at > #pattern or pattern:sub(at, at) == ']'
  return at
end

-- An item opens or closes a capture, repeats one, ends the subject, or has a test, which is a
-- pattern for it alone. One that matches single bytes also has their class, and any quantifier.
local function itemsOf(pattern)
  local items, open, captures, at = {}, {}, 0, 1
  while at <= #pattern do
    spend(1000)
    local first, second, last, item = pattern:sub(at, at), pattern:sub(at + 1, at + 1), at
    if first == '(' then
      captures = captures + 1
      item, open[#open + 1] = {opens = captures}, captures
    elseif first == ')' then
      item = {closes = table.remove(open) or 0}
    elseif first == '$' and at == #pattern then
      item = {ends = true}
    elseif first == '%' and tonumber(second) then
      item, last = {repeats = tonumber(second)}, at + 1
    elseif first == '%' and (second == 'b' or second == 'f') then
      last = second == 'b' and at + 3 or endOfSet(pattern, at + 2)
      item = {test = '^' .. pattern:sub(at, last), scans = second == 'b'}
    else
      last = first == '%' and at + 1 or first == '[' and endOfSet(pattern, at) or at
      local class = pattern:sub(at, last)
      if #class == 1 and class:find('[^%w.%%[]') then class = '%' .. class end
      local quantifier = pattern:match('^[*+?-]', last + 1)
      item = {class = class, quantifier = quantifier, test = '^' .. class .. (quantifier ~= '-' and quantifier or '')}
      if quantifier then last = last + 1 end
    end
    items[#items + 1], at = item, last + 1
  end
  return items
end

-- This reports whether two classes are known to have no byte in common.
local function disjoint(class, other)
  local literal = other:match('^%%(%W)$') or other:match('^%w$')
  if literal then return select(2, pcall(string.find, literal, '^' .. class)) == nil end
  return class ~= other and class:find('^%%[acdlpsuwx]$') and class:upper() == other or other:find('^%%[acdlpsuwx]$') and other:upper() == class
end

-- This returns the longest subject on which some items take at most so many nanoseconds. Each
-- choice is a repeat that can end in many places, and scans is 1 if any other goes through the subject.
local function reachOf(nanos, items, choices, options, scans, perByte)
  local steps = nanos / perByte / 2 ^ options / (scans == 1 and 1 or items + 1)
  for i = 2, math.min(choices, 200) do steps = steps * i end
  return items < 200 and steps >= 1 and steps ^ (1 / math.max(choices + scans, 1)) - choices - scans * items or -1
end

local shapes = {}

-- A shape is a pattern's items. Its reach is the longest subject on which it cannot take over a
-- quarter of the limit, and its quickReach one on which the clock need not even be read. A repeat
-- that is a choice has a reach too, for the rest of the pattern from there on.
local function shapeOf(pattern)
  local anchored = pattern:sub(1, 1) == '^'
  local shape = itemsOf(pattern:match('^%Z*', anchored and 2 or 1))
  local choices, options, scans, perByte, rest, follower, canFail = 0, 0, 0, 4, #shape < 200 and ''
  for i = #shape, 1, -1 do
    spend(1000)
    local item = shape[i]
    local quantifier = item.quantifier
    item.follower, perByte = follower, math.max(perByte, 4 + #(item.class or '') / 2)
    rest = not item.repeats and rest and (item.ends and '$' or item.class and item.class .. (quantifier or '') or item.test and item.test:sub(2) or '') .. rest
    if item.scans or item.repeats then
      scans = 1
    elseif quantifier == '?' then
      options = options + 1
    elseif quantifier and canFail and follower and disjoint(item.class, follower) then
      scans = 1
    elseif quantifier and canFail then
      choices = choices + 1
      item.rest, item.reach = rest and '^' .. rest, reachOf(maxMillis * 25e4, #shape - i + 1, choices, options, scans, perByte)
    end
    if not item.opens and not item.closes then
      local optional = quantifier and quantifier ~= '+'
      follower, canFail = not optional and item.class, canFail or not optional
    end
  end
  if not anchored then choices = choices + 1 end
  shape.anchored, shape.first, shape.perByte = anchored, follower, perByte
  shape.reach = reachOf(maxMillis * 25e4, #shape, choices, options, scans, perByte)
  shape.quickReach = reachOf(maxMillis * 2e3, #shape, choices, options, scans, perByte)
  shapes[pattern] = shape
  return shape
end

-- rehearse goes through up to so many matches as the engine would.
local function rehearse(s, shape, start, matches)
  local anchored, opened, closed, find = shape.anchored, {}, {}, string.find
  local function took(bytes)
    run.fuel = run.fuel - 200 - bytes * shape.perByte
    if run.fuel < 0 then check() end
  end
  -- This returns where a class is next found, if anywhere.
  local function skipTo(class, at)
    local found = find(s, class, at)
    took((found or #s + 1) - at)
    return found
  end
  local function attempt(at, from, depth)
    -- The engine matches by recursion, and has no limit of its own on the depth.
    if depth > 200 then check(0, math.huge) end
    for i = from, #shape do
      local item = shape[i]
      local quantifier = item.quantifier
      if item.opens then
        opened[item.opens] = at
      elseif item.closes then
        closed[item.closes] = at
      elseif item.ends then
        return at > #s and at
      elseif item.repeats then
        local earlier = s:sub(opened[item.repeats], closed[item.repeats] - 1)
        took(#earlier)
        if s:sub(at, at + #earlier - 1) ~= earlier then return end
        at = at + #earlier
      elseif item.rest and #s - at < item.reach and #s - at > 16 then
        local _, last = find(s, item.rest, at)
        check()
        return last and last + 1
      elseif quantifier == '-' then
        while true do
          if item.class == '.' and item.follower then at = skipTo(item.follower, at) end
          took(0)
          local stop = at and attempt(at, i + 1, depth + 1)
          if stop or not at or not find(s, item.test, at) then return stop end
          at = at + 1
        end
      else
        local _, last = find(s, item.test, at)
        took(last and last - at + 1 or item.scans and #s - at + 1 or 0)
        if not last then return end
        for after = last + 1, not quantifier and math.huge or quantifier == '+' and at + 1 or at, -1 do
          took(0)
          local stop = attempt(after, i + 1, depth + 1)
          if stop then return stop end
        end
        if quantifier then return end
        at = last + 1
      end
    end
    return at
  end
  while matches > 0 and start <= #s + 1 do
    if shape.first and not anchored then start = skipTo(shape.first, start) end
    took(0)
    local stop = start and attempt(start, 1, 0)
    if anchored or not start then break end
    matches, start = stop and matches - 1 or matches, stop and stop > start and stop or start + 1
  end
end

-- A pattern that is built from data may be used only once, and a shape takes long to make. So at
-- its first use a cruder bound is tried, which takes every quantifier for a choice.
local function spendOnPattern(s, pattern, start, matches)
  local shape, length = shapes[pattern], #s - start + 1
  if shape == nil and #pattern < 200 then
    local nanos = (length + 2) ^ (select(2, pattern:gsub('[*+?-]', '')) + 2) * #pattern * 4
    shapes[pattern] = false
    if nanos < maxMillis * 25e4 then return spend(nanos) end
  end
  shape = shape or shapeOf(pattern)
  if length <= shape.reach then return spend(length <= shape.quickReach and 1000 or 50000) end
  check(length * shape.perByte)
  local before = now
  -- Any error but a stop is one of the pattern's, which the engine will meet at the same step.
  pcall(rehearse, s, shape, start, matches)
  check((clock() - before) * 1e9)
end

local function startOf(s, init)
  init = tonumber(init) or 1
  return math.min(math.max(math.floor(init < 0 and #s + init + 1 or init), 1), #s + 1)
end

local function checkMatch(...)
  local s, pattern, init = ...
  s, pattern = text(s), text(pattern)
  if s and pattern then spendOnPattern(s, pattern, init and startOf(s, init) or 1, 1) end
  return ...
end

-- To gmatch, a caret at the start is only a character.
local function checkMatches(...)
  local s, pattern = ...
  s, pattern = text(s), text(pattern)
  if s and pattern then spendOnPattern(s, pattern:sub(1, 1) == '^' and '%' .. pattern or pattern, 1, math.huge) end
  return ...
end

-- A search for plain text compares all of it wherever its beginning is found.
local function checkFind(...)
  local s, wanted, init, plain = ...
  s, wanted = text(s), text(wanted)
  if not s or not wanted then return ... end
  if #wanted > 256 then spend(#wanted * 10) end
  if not plain and wanted:find('^[^%z^$*+?.([%%-]*[$*+?.([%%^-]') then return checkMatch(...) end
  local at = startOf(s, init)
  local nanos = (#s - at + 1) * 2
  if #wanted > 64 and nanos * #wanted / 32 > maxMillis * 25e4 then
    local beginning = wanted:sub(1, 64)
    repeat
      at, nanos = s:find(beginning, at, true), nanos + #wanted / 16
      spend(#wanted + 200)
      local found = not at or s:sub(at, at + #wanted - 1) == wanted
      at = at and at + 1
    until found
  end
  spend(nanos)
  return ...
end

local function checkReplace(...)
  local s, pattern, replacement, most = ...
  local subject, kind = text(s), type(replacement)
  pattern = text(pattern)
  if not subject or not pattern then return ... end
  spendOnPattern(subject, pattern, 1, integer(most) or math.huge)
  if kind == 'function' or kind == 'table' then
    local bytes = #subject
    spend(bytes * 2, bytes * 2)
    return s, pattern, function(...)
      local value
      if kind == 'table' then value = replacement[(...)] else value = replacement(...) end
      local length = type(value) == 'string' and #value or 0
      bytes = bytes + length
      spend(100 + length * 2, bytes)
      return value
    end, most
  end
  -- Matches do not overlap, so each capture in the replacement adds at most the whole subject.
  local each = text(replacement) or ''
  spend(#each * 20)
  local copies, count = select(2, each:gsub('%%%d', '')), #subject + 1
  if count * #each > maxBytes / 64 then count = tonumber((select(3, pcall(string.gsub, subject, pattern, '', most)))) or 0 end
  local bytes = #subject * (count > 0 and math.max(copies, 1) or 1) + count * #each
  spend(bytes * 3, bytes * 2)
  return ...
end
