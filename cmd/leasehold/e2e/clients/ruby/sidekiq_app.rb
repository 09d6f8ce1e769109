# These are the jobs that Sidekiq's worker loads. Sidekiq finds REDIS_URL by itself.

require "sidekiq"

# Debian has a newer redis-rb than this Sidekiq was written for, and its notices are not about the server.
Redis.silence_deprecations = true

# By default the worker looks for due jobs only every few seconds, and waits longer before its first look.
Sidekiq.options[:poll_interval_average] = 0.2

class Record
  include Sidekiq::Worker

  def perform(list, value)
    Sidekiq.redis { |redis| redis.rpush(list, value) }
  end
end

class SucceedOnRetry
  include Sidekiq::Worker
  sidekiq_retry_in { 3600 }

  def perform
    raise "failing on purpose" if Sidekiq.redis { |redis| redis.incr("attempts") } == 1
  end
end

class Doomed
  include Sidekiq::Worker
  sidekiq_options retry: 0

  def perform
    raise "failing on purpose"
  end
end
