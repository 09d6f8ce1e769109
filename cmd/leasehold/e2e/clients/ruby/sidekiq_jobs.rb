# This runs Sidekiq with two queues, and a real worker process.

require "tempfile"
require_relative "sidekiq_app"
require "sidekiq/api"

$stdout.sync = true

# This many seconds are enough for what should be quick, on a machine that may be busy.
PATIENCE = 30
QUEUES = %w[critical default].freeze

def equal(got, want)
  raise "got #{got.inspect}, want #{want.inspect}" unless got == want
end

def eventually(want)
  deadline = Time.now + PATIENCE
  sleep 0.01 until (got = yield) == want || Time.now > deadline
  equal(got, want)
end

def check(name)
  yield
  puts "ok #{name}"
end

def recorded(list)
  Sidekiq.redis { |redis| redis.lrange(list, 0, -1) }
end

puts "Sidekiq #{Sidekiq::VERSION} with redis-rb #{Redis::VERSION} on Ruby #{RUBY_VERSION}"

check "jobs wait in two queues" do
  QUEUES.each { |queue| 10.times { |i| Record.set(queue: queue).perform_async(queue, i) } }
  equal(Sidekiq::Stats.new.queues, { "critical" => 10, "default" => 10 })
end

log = Tempfile.new("sidekiq")
worker = Process.detach(spawn(
  File.readlink("/proc/self/exe"), Gem.bin_path("sidekiq", "sidekiq"), "--require", File.join(__dir__, "sidekiq_app.rb"),
  *QUEUES.flat_map { |queue| ["--queue", queue] }, %i[out err] => [log.path, "a"]
))

begin
  check "jobs run from both queues" do
    QUEUES.each { |queue| eventually([*0...10]) { recorded(queue).map(&:to_i).sort } }
  end

  check "an idle worker wakes for either queue" do
    QUEUES.each_with_index do |queue, i|
      Record.set(queue: queue).perform_async("woken", queue)
      eventually(QUEUES[..i]) { recorded("woken") }
    end
  end

  check "a thousand jobs are pushed at once" do
    Sidekiq::Client.push_bulk("class" => Record, "args" => Array.new(1000) { |i| ["bulk", i] })
    eventually([*0...1000]) { recorded("bulk").map(&:to_i).sort }
  end

  check "a scheduled job runs" do
    Record.perform_in(1, "scheduled", "late")
    eventually(["late"]) { recorded("scheduled") }
    equal(Sidekiq::ScheduledSet.new.size, 0)
  end

  check "a failed job is kept, and retried" do
    id = SucceedOnRetry.perform_async
    eventually([id]) { Sidekiq::RetrySet.new.map(&:jid) }
    Sidekiq::RetrySet.new.retry_all
    eventually("2") { Sidekiq.redis { |redis| redis.get("attempts") } }
  end

  check "a job with no retries left is among the dead" do
    id = Doomed.perform_async
    eventually([id]) { Sidekiq::DeadSet.new.map(&:jid) }
  end

  check "the worker's heartbeat lists its queues" do
    eventually([QUEUES]) { Sidekiq::ProcessSet.new.map { |process| process["queues"] } }
  end

  check "the worker shuts down on request, having counted every job" do
    Sidekiq::ProcessSet.new.each(&:stop!)
    equal(worker.join(PATIENCE)&.value&.exitstatus, 0)
    stats = Sidekiq::Stats.new
    equal([stats.processed, stats.failed, stats.enqueued, stats.processes_size], [1026, 2, 0, 0])
  end

  # A worker hides a broken connection by reconnecting, so its log is the only witness.
  check "the worker met no trouble, and warned of eviction only if the tenant evicts" do
    text = File.read(log.path)
    equal(text.lines.grep(/ (ERROR|FATAL): |Redis::\w*Error/), [])
    equal(text.include?("will evict Sidekiq data"), ENV.fetch("TENANT_EVICTION") != "none")
  end
rescue Exception
  warn "the worker's log:", File.readlines(log.path).grep_v(/INFO: (start|done)$/)
  raise
ensure
  Process.kill("KILL", worker.pid) if worker.alive?
end

puts "all checks passed"
