-- One call of a library function cannot be interrupted, so a check goes around its arguments:
-- string.rep(s, n) becomes string.rep(checkRep(s, n)). A check stops the run if the call would
-- pass a limit, and otherwise returns the arguments, however wrong. The script's own line still
-- makes the call, so its errors are the engine's.
--
-- A string is built in a buffer and then copied, so it needs twice its length.

-- This returns the string that a library function would take a value for, if any.
local function text(value)
  local kind = type(value)
  return kind == 'string' and value or kind == 'number' and value .. '' or nil
end

-- This returns the int that a library function would take a value for, if any.
local function integer(value)
  value = tonumber(value)
  if not value or value > -2 ^ 31 and value < 2 ^ 31 then return value and value - math.fmod(value, 1) end
  return value > -2 ^ 63 and value < 2 ^ 63 and (value - math.fmod(value, 1) + 2 ^ 31) % 2 ^ 32 - 2 ^ 31 or 0
end

-- A count that overflows an int is charged for what was meant.
local function checkRep(...)
  local s, count = ...
  s, count = text(s), math.max(tonumber(count) or 0, integer(count) or 0)
  if s and count > 0 then spend(count * (4 + #s * 6), count * #s * 2) end
  return ...
end

local function checkSub(...)
  local s, from, to = ...
  if from ~= to and type(s) == 'string' and #s > 1024 then
    from, to = tonumber(from) or 1, tonumber(to) or -1
    local length = math.min(to < 0 and #s + to + 1 or to, #s) - math.max(from < 0 and #s + from or from, 0)
    if length > 0 then spend(length, length) end
  end
  return ...
end

local function checkCopy(...)
  local s = ...
  if type(s) == 'string' then spend(#s * 6, #s * 2) end
  return ...
end

local function checkHash(...)
  local s = ...
  if type(s) == 'string' then spend(#s * 3) end
  return ...
end

-- This is for a function whose result is about as long as all its arguments.
local function checkFormat(...)
  local values, bytes = {...}, 0
  for i = 1, select('#', ...) do bytes = bytes + 100 + (type(values[i]) == 'string' and #values[i] or 0) end
  spend(bytes * 3, bytes * 2)
  return ...
end

-- s:rep(n) becomes s:rep(method(checkRep, s, n)).
local function method(checkCall, ...)
  if type((...)) == 'string' then return select(2, checkCall(...)) end
  return select(2, ...)
end

-- An object that is not a variable is evaluated once, and held for the check. The engine no longer
-- knows its name, so one that cannot be indexed gives way to a table that fails with the name.
local function hold(object, name)
  run.held = object
  if not name or type(object) == 'string' or type(object) == 'table' then return object end
  return setmetatable({}, {__index = function() error('attempt to index ' .. name .. ' (a ' .. type(object) .. ' value)', 2) end})
end

-- A join that adds only constants to one value makes one copy of it, so it is checked afterwards.
local function joined(s)
  if #s > 256 then spend(#s, #s) end
  return s
end

-- Otherwise a .. b .. c becomes (join(a, b, c) or rejoin(NAMES)). join takes strings and numbers,
-- and leaves anything else to rejoin, which stands on the line that Lua would blame.
local function join(a, b, c)
  local x, y, z = type(a), type(b), c == '' and 'string' or type(c)
  x, y, z = x == 'string' and #a or x == 'number' and 0, y == 'string' and #b or y == 'number' and 0, z == 'string' and #c or z == 'number' and 0
  if x and y and z then
    local bytes = x + y + z
    if bytes > 256 then spend(bytes, bytes * 2) end
    return a .. b .. c
  end
  run.operands = {a, b, c}
end

local function joinMany(count, ...)
  local operands, bytes = {...}, 0
  for i = 1, count do
    local kind = type(operands[i])
    if kind == 'string' then
      bytes = bytes + #operands[i]
    elseif kind ~= 'number' then
      run.operands = operands
      return
    end
  end
  if bytes > 256 then spend(bytes * 2, bytes * 2) end
  return table.concat(operands, '', 1, count)
end

-- Lua joins from the right, and blames the left operand of the first pair that it cannot join.
local function rejoin(...)
  local function overloads(value)
    local meta = getmetatable(value)
    return meta ~= nil and (type(meta) ~= 'table' or rawget(meta, '__concat'))
  end
  local operands, count = run.operands, select('#', ...)
  local right = operands[count]
  for i = count - 1, 1, -1 do
    local left = operands[i]
    if text(left) and text(right) then
      right = join(left, right, '')
    elseif overloads(left) or overloads(right) then
      right = left .. right
    else
      local name, kind = select(i, ...), type(left)
      if text(left) then name, kind = select(i + 1, ...), type(right) end
      error('attempt to concatenate ' .. (name and name .. ' (a ' .. kind .. ' value)' or 'a ' .. kind .. ' value'), 2)
    end
  end
  return right
end
