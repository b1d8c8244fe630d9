-- Creates a cell's key, unless it exists, with a value that reads as a missing key does. See migrate.go.
-- The value '' asks for a set of leases. Redis has no empty sets, so that gets one lease that has expired.
local key = KEYS[1]
local value, ttl = unpack(ARGV)

if redis.call('EXISTS', key) == 1 then
  return 0
end
if value == '' then
  redis.call('ZADD', key, '0', '')
else
  redis.call('SET', key, value)
end
return redis.call('PEXPIRE', key, ttl)
