# Usage: ruby cache_aside.rb PRIMARY_PORT REPLICA_PORT
require "redis"

PRIMARY, REPLICA = ARGV.map { |port| Redis.new(host: "127.0.0.1", port: port) }

def user(id)
  key = "user:#{id}"
  cached = REPLICA.hgetall(key)
  return "hit #{cached["name"]}" if cached.any?

  name = "Zoë #{id}"
  PRIMARY.multi do |transaction|
    transaction.hset(key, name: name)
    transaction.expire(key, 100)
    transaction.zincrby("loads", 1, key)
  end
  PRIMARY.wait(1, 0)
  "miss #{name}"
end

[1, 1, 2].each { |id| puts user(id) }
PRIMARY.del("user:1")
PRIMARY.wait(1, 0)
puts user(1)
puts REPLICA.zscore("loads", "user:1").to_i
