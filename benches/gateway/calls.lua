-- Has wrk make an exact number of calls, and check each answer.
-- Arguments: the number of calls, the least size of an answer, the body, and then the headers.

local calls, least_size, sent, answered = 0, 0, 0, 0
local only_thread

function setup(thread)
  only_thread = thread
end

function init(args)
  calls, least_size = tonumber(args[1]), tonumber(args[2])
  wrk.method, wrk.body = "POST", args[3]
  for i = 4, #args, 2 do
    wrk.headers[args[i]] = args[i + 1]
  end
end

-- Once all calls are sent, each connection waits for longer than the run lasts.
function delay()
  sent = sent + 1
  return sent <= calls and 0 or 3600000
end

function response(status, _, body)
  local is_result = status == 200
    and #body >= least_size
    and body:find('"result":', 1, true)
    and body:find("carried_over * 12345", 1, true)
  if not is_result then
    wrong = status .. " " .. body:sub(1, 300)
  end
  answered = answered + 1
  if answered == calls then
    -- wrk sleeps out its duration, unless whoever reads this interrupts it.
    print("finished")
    io.flush()
    wrk.thread:stop()
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  print(only_thread:get("wrong") or "")
  print(summary.requests, failed, latency:percentile(99))
end
