-- KEYS: the rows, the log. ARGV: a fresh mark, the log's cap, then a key, an old and a new value for each row.
-- Returns nothing if the swaps were made, and otherwise the values held.
local rows, log, mark = KEYS[1], KEYS[2], ARGV[1]
local held, expected = {}, true
for i = 3, #ARGV, 3 do
  held[#held + 1] = redis.call('HGET', rows, ARGV[i]) or ''
  expected = expected and held[#held] == ARGV[i + 1]
end
if not expected then return held end

local head = redis.call('HGET', rows, 'head')
local before, count = string.rep('0', 16), 0
if head then before, count = head:sub(1, 16), tonumber(head:sub(17)) end

local entries = {}
for i = 3, #ARGV, 3 do
  if ARGV[i + 1] ~= ARGV[i + 2] then entries[#entries + 1] = (#entries == 0 and before or mark) .. ARGV[i] end
end
if #entries == 0 then return {} end

-- A full Redis refuses a script's first write or none, so this one is first.
redis.call('HSET', rows, 'head', mark .. string.format('%d', count + #entries))
if not head then redis.call('UNLINK', log) end
for i = 3, #ARGV, 3 do
  if ARGV[i + 2] == '' then
    redis.call('HDEL', rows, ARGV[i])
  elseif ARGV[i + 1] ~= ARGV[i + 2] then
    redis.call('HSET', rows, ARGV[i], ARGV[i + 2])
  end
end
redis.call('RPUSH', log, unpack(entries))
redis.call('LTRIM', log, '-' .. ARGV[2], -1)
return {}
