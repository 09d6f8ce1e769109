-- This follows the definitions, runs the script, and makes its reply.

-- Runs of one group reach the node back to back, and share the time limit. Three settings
-- of the shared cjson are all that Lua keeps between runs, so they hold the last group that
-- was slow, its microseconds, and what it stored. Each stays above its default, which only
-- makes cjson more lenient, and a script that uses cjson is given the defaults.
local recorded, used, stored = cjson.encode_max_depth(), 0, 10
if recorded == group then
  used, stored = cjson.decode_max_depth() - 1000, select(3, cjson.encode_sparse_array())
  if used >= maxMillis * 1e3 then
    return {err = ('%sTHROTTLED scripts that were sent with this one have used all of max_command_ms (%d), so it did not run'):format(errorMark, maxMillis)}
  end
  allowance = allowance - shared * (stored - 10) * 64
end
if usesJSON and recorded ~= 1000 then
  cjson.encode_max_depth(1000)
  cjson.decode_max_depth(1000)
  cjson.encode_sparse_array(false, 2, 10)
end

-- All scripts on a node draw from one sequence of random numbers, so a seed must not outlast the run.
local nextSeed = maySeed and (math.random() * 2 ^ 31 + began * 1e6) % 2 ^ 31

-- The handler words an error as the engine does. SCRIPT KILL is not caught here, since
-- the engine raises it again on each new line.
local ok, result = xpcall(script, function(raised)
  local line = currentLine() or firstLine
  if type(raised) == 'table' then
    raised = rawget(raised, 'err')
    raised = type(raised) == 'string' and raised or 'ERR unknown error'
  else
    raised = 'ERR ' .. tostring(raised):gsub('^user_script:(%d+)', function(at)
      return tonumber(at) > lastLine and 'user_script:' .. line
    end)
  end
  return raised .. ' script: on @user_script:' .. line .. '.'
end)

if nextSeed then math.randomseed(nextSeed) end

local failure = not ok and (type(result) == 'string' and result or 'ERR unknown error')
if ok and type(result) == 'table' then
  failure = rawget(result, 'err')
  if type(failure) ~= 'string' then
    -- The engine writes a table out as often as it is referred to, down to a depth of 8,000.
    local values, bytes = 0, 0
    local function visit(t, depth)
      local members, fields = rawget(t, 'map') or rawget(t, 'set'), rawget(t, 'verbatim_string')
      local text = rawget(t, 'ok') or rawget(t, 'err') or rawget(t, 'big_number') or type(fields) == 'table' and rawget(fields, 'string')
      if type(text) == 'string' then bytes = bytes + #text end
      if type(members) == 'table' then
        local original = t
        t = {}
        for key, value in next, members do
          t[#t + 1] = key
          t[#t + 1] = rawget(original, 'map') and value or nil
        end
      end
      for _, value in ipairs(t) do
        local kind = type(value)
        if kind == 'string' then
          bytes = bytes + #value
        elseif kind == 'table' and depth < 8000 then
          visit(value, depth + 1)
        end
        values = values + 1
        if values % 1024 == 0 then check(values * 100 + bytes, values * 16 + bytes) end
      end
    end
    failure = nil
    pcall(function()
      visit(result, 0)
      if bytes > 65536 then check(values * 100 + bytes, values * 16 + bytes) end
    end)
  end
end
if type(stopped) == 'table' then
  failure = stopped.err
elseif stopped then
  failure = ('%s %s: it needs more %s allows; %s'):format(stopText, stoppedAt and 'at line ' .. stoppedAt or 'as it returned',
    stopped, wrote and 'its earlier writes stand' or 'it had written nothing')
end
if failure then result = {err = errorMark .. failure} end

-- Garbage that stayed would raise the next run's base. A cycle may be under way, so it takes two.
if (gcinfo() - base) * 4096 > maxBytes then
  run.held, run.operands = nil
  local cycles = 0
  repeat
    if collectgarbage('step', 256) then cycles = cycles + 1 end
    now = clock()
  until cycles == 2 or (now - began) * 1e3 > maxMillis * 1.2
end

local micros = (now - began) * 1e6
if micros > 2000 or recorded == group or shared * added > 0 then
  cjson.encode_max_depth(group)
  cjson.decode_max_depth(math.min(1000 + used + (micros > 2000 and micros or 0), 2e9))
  cjson.encode_sparse_array(false, 2, math.min(stored + math.ceil(added / 64), 2e9))
end
if added + denied == 0 then return result end
return {{ok = ('%s%d %d'):format(growthMark, added, denied)}, tostring(largest), result}
