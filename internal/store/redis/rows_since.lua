-- KEYS: the rows, the log. ARGV: a place, the size of a page.
-- Returns the next place and then the rows, or nothing if the place is lost.
local rows, log, from, page = KEYS[1], KEYS[2], ARGV[1], tonumber(ARGV[2])
local head = redis.call('HGET', rows, 'head') or string.rep('0', 17)
if head == from then return {head} end

local count = tonumber(from:sub(17))
local behind = tonumber(head:sub(17)) - count
if behind <= 0 or behind > redis.call('LLEN', log) then return {} end

-- Each entry has the mark of the place before it, so one more is read to learn the next place.
local entries = redis.call('LRANGE', log, -behind, math.min(page - behind, -1))
if entries[1]:sub(1, 16) ~= from:sub(1, 16) then return {} end
local reply = {head}
if #entries > page then reply[1] = table.remove(entries):sub(1, 16) .. string.format('%d', count + page) end
for i, entry in ipairs(entries) do
  local key = entry:sub(17)
  reply[i + 1] = key .. (redis.call('HGET', rows, key) or '')
end
return reply
