-- Store.AddToSet: adds a member to a sorted set that is scored by expiry, and returns the unexpired members.
local key = KEYS[1]
local member, expiry, now, deleteUpTo, leastTTL = unpack(ARGV)

local MAX_DELETED = 2000 -- A call deletes no more expired members than this, so that it stays short.

redis.call('ZADD', key, 'GT', expiry, member)
local expired = math.min(redis.call('ZCOUNT', key, '-inf', deleteUpTo), MAX_DELETED)
if expired > 0 then
  redis.call('ZREMRANGEBYRANK', key, 0, expired - 1)
end
if redis.call('PTTL', key) < tonumber(leastTTL) then
  redis.call('PEXPIRE', key, leastTTL)
end
return redis.call('ZRANGEBYSCORE', key, '(' .. now, '+inf')
