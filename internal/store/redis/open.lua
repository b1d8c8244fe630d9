-- Makes a key that is missing, with the value ARGV[1] or else as a set of one lapsed lease, for ARGV[2] milliseconds.
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
if ARGV[1] == '' then redis.call('ZADD', KEYS[1], '0', '') else redis.call('SET', KEYS[1], ARGV[1]) end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
