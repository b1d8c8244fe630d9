-- Store.Join. ARGV is the member, its end, now, the time up to which members may be forgotten, and the least TTL.
local key, member, ends, now, forget, ttl = KEYS[1], unpack(ARGV)
redis.call('ZADD', key, 'GT', ends, member)
redis.call('ZREMRANGEBYSCORE', key, '-inf', forget)
if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
return redis.call('ZRANGEBYSCORE', key, '(' .. now, '+inf')
