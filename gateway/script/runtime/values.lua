-- These are for a script that uses a library, or one of its functions, as a value. The rewrite
-- cannot follow that, so the script is given a stand-in that makes the checks itself.

-- A call that is passed through this is not a tail call, so its errors keep their line.
local function pass(...)
  return ...
end

local guarded = {}

-- This returns a function that calls a library's with its arguments checked. The engine's
-- errors name the caller's line and its name for the function, so they are raised again from there.
local function guard(real, checkCall, name)
  local function relay(ok, ...)
    if ok then return ... end
    local raised, _, position = ..., pcall(error, '', 4)
    if type(raised) == 'string' and position ~= '' and not raised:find('^user_script:') then
      raised = position .. raised:gsub("^(bad argument #%d+ to )'%?'", "%1'" .. name .. "'")
    end
    error(raised, 0)
  end
  guarded[real] = guarded[real] or function(...) return relay(pcall(real, checkCall(...))) end
  return guarded[real]
end

-- An instance has settings of its own.
local function newJSON()
  spend(10000)
  local instance = cjson.new()
  instance.encode, instance.decode = guard(instance.encode, checkEncode, 'encode'), guard(instance.decode, checkDecode, 'decode')
  instance.new = newJSON
  return instance
end

-- A view is an empty table, so that assigning to any field of it fails. These give the view
-- of each name, and the contents of each view.
local views, contents = {}, {}

local function checkRead(...)
  if contents[(...)] then return contents[(...)], select(2, ...) end
  return ...
end

-- The engine refuses to change any of its libraries in the same words. A script that gets hold of
-- the run's table can call this, so it gives one that the script has already.
local function checkWrite(...)
  if contents[(...)] then return math, select(2, ...) end
  return ...
end

local function checkInsertInView(...)
  return checkInsert(checkWrite(...))
end

-- This returns the view of a library, with every function in it checked or replaced.
local function view(name)
  name = libraries[name]
  if views[name] then return views[name] end
  local original, copy, proxy = _G[name], {}, {}
  views[name], contents[proxy] = proxy, copy
  for key, value in pairs(name == 'cjson' and newJSON() or original) do
    local path = name == '_G' and key or name .. '.' .. key
    if name == 'cjson' then
      copy[key] = value
    elseif libraries[path] then
      copy[key] = view(libraries[path])
    else
      copy[key] = replacements[path] or checks[path] and guard(value, checks[path], key) or value
    end
  end
  return setmetatable(proxy, {
    __index = name ~= '_G' and copy or function(_, key)
      if copy[key] ~= nil then return copy[key] end
      error("Script attempted to access nonexistent global variable '" .. tostring(key) .. "'", 2)
    end,
    __newindex = function() error('Attempt to modify a readonly table', 2) end,
    __metatable = false
  })
end
