-- The files of this folder are what a script runs with. Each "local" at the start of a
-- line begins a definition, and a script is sent with only those that it can reach.
-- Nothing outlives a run on the node, so each of them costs every run a little.
--
-- This one stops a run at its limits. Work is counted in fuel, which is a rough number
-- of nanoseconds. It decides only when the clock and the heap are next looked at.

-- The last argument is the gateway's: see RunLimits.
local argument = table.remove(ARGV)

local maxMillis, maxBytes, group, room, allowance, shared, lastingBytes = struct.unpack('<xxddddddd', argument)

local type, select = type, select

-- An adopted Redis before 7.4 has no clock. It is the tenant's own, so its scripts go untimed.
local clock = rawget(_G, 'os') and os.clock or function() return 0 end

local began = clock()

-- base is the least that the heap has held during the run, in KiB. The run is stopped
-- for what it adds to that, but not before its garbage has been collected.
local now, base, ceiling, stride = began, gcinfo(), maxBytes / 1024, 40000

-- heap is what the heap held when it was last checked.
local heap = base

-- stopped names the limit that the run has passed, or is the table of another error that ends it.
-- stoppedAt is the line, once that is known.
local stopped, stoppedAt, wrote

-- This returns the script's line that is nearest the top of the stack, if any. There
-- is no debug library, but error() puts the position of any level before a message.
local function currentLine()
  for level = 3, 1100 do
    local _, position = pcall(error, '', level)
    local line = tonumber(position:match('^user_script:(%d+)'))
    if line and line <= lastLine then return line end
  end
end

-- check stops a run that is past a limit, or would be after work that takes so many
-- nanoseconds and bytes. Estimates are rough, so such work may end a quarter past the
-- time. From then on every call raises the same error, and pcall cannot keep the run going.
local function check(nanos, bytes)
  if not stopped then
    local last, need, limit = now, (bytes or 0) / 1024
    now, heap, nanos = clock(), gcinfo(), nanos or 0
    local left = maxMillis - (now - began) * 1e3
    if heap < base then base = heap end
    if left > 0 and heap - base + need > ceiling then
      local most = maxBytes / 1024
      if need < most then
        collectgarbage()
        heap = gcinfo()
      end
      ceiling = math.max(most, heap - base + most / 4)
      if heap - base + need > most then limit = ('memory than script_memory_bytes (%d)'):format(maxBytes) end
    end
    if not limit and left > 0 and nanos / 1e6 < left + maxMillis / 4 then
      -- An operator can take as long as the run's strings are, so a large heap is watched more closely.
      local longest = 1000 + 39000 / (1 + ((heap - base) / 8192) ^ 2)
      stride = now - last > 0.002 and 100 or stride * 2 < longest and stride * 2 or longest
      run.fuel = stride - nanos
      return
    end
    stopped = limit or ('time than max_command_ms (%d)'):format(maxMillis)
  end
  -- A stack that is full has no room to look for the line, but the error is raised again further down.
  run.fuel, stoppedAt = -1, stoppedAt or currentLine()
  error({err = 'ERR script stopped'})
end

-- spend comes before work that takes about so many nanoseconds, and may need so many bytes.
local function spend(nanos, bytes)
  local fuel = run.fuel - nanos
  run.fuel = fuel
  if fuel < 0 then check(nanos, bytes) end
end
