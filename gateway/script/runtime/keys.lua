-- These keep a run on a sharded tenant to one hash tag. The engine asks only that a key's slot is
-- on the node, which says nothing of the cluster that the key belongs on.
--
-- Each command has a finder, which takes its words and returns an error if a key has another tag.
-- Words that are malformed are left for the engine to refuse.

-- The gateway's argument ends with the run's Reach: its kind, the databases up to a semicolon, and its tag.
local reach, tag = argument:byte(reachAt), argument:sub(argument:find(';', reachAt + 1, true) + 1)

-- These spare most keys the search for their tag. declared has it, and so does any key that begins with prefix.
local declared, prefix = KEYS[1]

local find = string.find

local function noKeys() end

local function firstKey(_, key)
  if key == declared then return end
  if type(key) ~= 'string' then return type(key) == 'number' and firstKey(_, ('%.17g'):format(key)) end
  if prefix and find(key, prefix, 1, true) == 1 then return end
  local open = find(key, '{', 1, true)
  local close = open and find(key, '}', open, true)
  local braced = close and close > open + 1
  local own = braced and key:sub(open + 1, close - 1) or key
  if reach == firstTag then reach, tag = givenTag, own end
  if reach ~= givenTag or own ~= tag then
    return {err = "CROSSSLOT The script cannot use the key '" .. key:sub(1, 64):gsub('%c', '?') ..
      "': declare a key in KEYS and give all others its hash tag, as in {user1}:a and {user1}:b; or use a tenant in mode single"}
  end
  prefix = braced and close < 100 and key:sub(1, close)
end

-- This raises an error if there is no prefix or a word is no text, which is quicker than asking about each.
local function allPrefixed(words, first, last, step)
  local find, prefix = find, prefix
  for i = first, last, step do
    if find(words[i], prefix, 1, true) ~= 1 then return false end
  end
  return true
end

local function span(words, first, last, step)
  if last > #words then return end
  local ok, prefixed = pcall(allPrefixed, words, first, last, step)
  for i = first, ok and prefixed and 0 or last, step do
    local refusal = firstKey(nil, words[i])
    if refusal then return refusal end
  end
end

local function everyKey(...)
  local _, key, another = ...
  if not another then return firstKey(_, key) end
  local words = {...}
  return span(words, 2, #words, 1)
end

-- The word at a position is the number of keys that follow it.
local function counted(words, at, step)
  return span(words, at + 1, at + 1 + ((tonumber(words[at]) or 0) - 1) * step, step)
end

local function option(word)
  return type(word) == 'string' and #word < 10 and word:lower()
end

-- This is for the options of SORT and GEORADIUS, from a position on. A pattern with no star makes no key.
local function optionKeys(words, at)
  local refusal = firstKey(nil, words[2])
  while not refusal and at < #words do
    local word, value = option(words[at]), words[at + 1]
    local pattern = word == 'by' or word == 'get'
    if word == 'store' or word == 'storedist' or pattern and type(value) == 'string' and value:find('*', 1, true) then
      refusal = firstKey(nil, value)
    end
    at = at + ((pattern or word == 'store' or word == 'storedist') and 2 or 1)
  end
  return refusal
end

local function streamKeys(words)
  local at = 2
  while at < #words and option(words[at]) ~= 'streams' do
    at = at + (option(words[at]) == 'group' and 3 or 1)
  end
  return span(words, at + 1, at + (#words - at) / 2, 1)
end

-- This returns the finder of a command that the source does not spell out.
local function finderOf(name)
  if type(name) ~= 'string' or #name > 32 then return noKeys end
  local _, at = finding:find(' ' .. name:lower() .. ' ', 1, true)
  finders[name] = at and allFinders[tonumber(finding:match('=(%d+)', at))] or noKeys
  return finders[name]
end
