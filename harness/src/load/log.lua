-- Follows a test of sysbench's. It logs each event as pgbench logs a transaction, and ends the run
-- once the first byte of a file is set, since no signal lets sysbench print its summary.
local ffi = require("ffi")
ffi.cdef [[
typedef struct { long seconds, micros; } benchprobe_time;
int benchprobe_now(benchprobe_time *, void *) asm("gettimeofday");
int benchprobe_fileno(void *) asm("fileno");
volatile char *benchprobe_map(void *, size_t, int, int, int, long) asm("mmap");
]]
local PROT_READ, MAP_SHARED = 1, 1
local run, send = thread_run, event

function thread_run(thread)
   local path = os.getenv("BENCHPROBE_GATE")
      or os.getenv("BENCHPROBE_LOG") .. (thread > 0 and "." .. thread or "")
   local log, flag = assert(io.open(path, "w")), assert(io.open(os.getenv("BENCHPROBE_END")))
   local is_over = ffi.C.benchprobe_map(nil, 1, PROT_READ, MAP_SHARED, ffi.C.benchprobe_fileno(flag), 0)
   assert(ffi.cast("intptr_t", is_over) ~= -1, "cannot map a file in benchprobe's folder")
   flag:close()

   local time, count = ffi.new("benchprobe_time"), 0
   local function now()
      ffi.C.benchprobe_now(time, nil)
      return tonumber(time.seconds), tonumber(time.micros)
   end
   -- After a deadlock this is left by an error and called again, so a retry is no transaction.
   function event(...)
      if is_over[0] ~= 0 then
         return true
      end
      local first_seconds, first_micros = now()
      send(...)
      local seconds, micros = now()
      local latency = math.max(0, (seconds - first_seconds) * 1e6 + micros - first_micros)
      count = count + 1
      log:write(string.format("%d %d %d 0 %d %d\n", thread, count, latency, seconds, micros))
   end

   run(thread)
   log:close()
end
