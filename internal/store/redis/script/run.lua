-- Runs a batch of programs, and makes the changes that step.Run makes.
--
-- It reads and checks every key, runs the programs in order on those values, and then writes the keys that changed.
-- Leases are the exception: each program counts and changes them in Redis directly.
--
-- It replies with only the values that it read, from which Go works out the results. So the arithmetic here must
-- follow package step operation for operation, and most functions are named as their counterparts there.
--
-- eval.go describes the arguments and the reply, and template.go the encoding of cells, tests and writes.
-- A plain program, the commonest sort, only takes from counters and buckets, and has a faster path here.
--
-- Redis creates every table and function here anew for each batch, and each costs about as much as a command.
-- That is why the state of the keys is in parallel lists, and why a batch of plain programs creates few functions.

local call, format, match = redis.call, string.format, string.match
local min, max, ceil, floor = math.min, math.max, math.ceil, math.floor

local MAX = 9007199254740991 -- step.Max
local COUNTER, SLIDING, BUCKET, LEASES = 0, 1, 2, 3 -- step.Kind
local ADD, ADD_AND_EXTEND, CLEAR, LEASE, DROP = 0, 1, 2, 3, 4 -- step.Op
local NO_TEST = 0 -- step.NoTest
local PLAIN = 0 -- A plain program's template has this marker where a general one has its list of steps.
local MAX_UNPACK = 1000 -- unpack fails on many thousands of values.
local MAX_DELETED = 2000 -- A call deletes no more expired leases than this, so that it stays short.
local MISSING, UNREADABLE = '', '!' -- These stand for a key's value in the reply.
local KEEP_TTL = 'keep' -- This is the lifetime of a counter whose count has changed, and whose end has not.

local KEYS = KEYS -- A local is faster than a global.
local batch = cjson.decode(ARGV[1])
-- slack is store.Slack: how many milliseconds state is kept after it expires, for replicas whose clocks are behind.
local slack, fixedTTL, kinds = batch[1], batch[2], batch[3]
local firstProgramAt, allPlain = batch[4], batch[5] == 1

---------------------------------------------------------------------------------------------------- Reading

-- reply holds the value of each key, and then the number of unexpired leases each time a program counts them.
local firstMGETCount = min(#KEYS, MAX_UNPACK)
local reply = call('MGET', unpack(KEYS, 1, firstMGETCount))
for k = firstMGETCount + 1, #KEYS do
  reply[k] = call('MGET', KEYS[k])[1]
end

-- These say, for each key, what the programs so far have made of it. The first three are a step.State.
-- The lists start as copies of reply only to preallocate them. The loop below overwrites every item.
local times = {unpack(reply, 1, firstMGETCount)} -- a window's end, or when a bucket last refilled
local useds = {unpack(reply, 1, firstMGETCount)} -- a window's count, or the parts that a bucket lacks
local extras = {} -- a sliding counter's count in its previous window, or a bucket's scale
-- This is false until the key changes. Then it is the lifetime to save the key with: milliseconds, or KEEP_TTL.
local newLifetimes = {unpack(reply, 1, firstMGETCount)}
-- For leases that have changed, this is the time up to which expired ones are deleted.
local deleteUpTo = {}

-- Every unreadable key is found before any program runs, so that no program can fail halfway.
local anyUnreadable = false
local missing = {}
-- Counters mostly share a few values, and parsing each only once saves Redis much time.
local firstKeyWithValue = {}
for k = 1, #KEYS do
  local kind, value = kinds[k] or COUNTER, reply[k]
  local time, used, readable = 0, 0, true
  if kind == LEASES then
    local keyType = call('TYPE', KEYS[k]).ok
    readable = keyType == 'zset' or keyType == 'none'
    reply[k] = MISSING
  elseif not value then
    missing[#missing + 1] = KEYS[k]
    reply[k] = MISSING
  elseif kind ~= COUNTER then
    local pattern = kind == BUCKET and '^(%d+) (%d+) ([1-9]%d*)$' or '^(%d+) (%d+) (%d+)$'
    local timeText, usedText, extraText = match(value, pattern)
    if timeText then time, used, extras[k] = tonumber(timeText), tonumber(usedText), tonumber(extraText) end
    readable = timeText and max(time, used, extras[k]) <= MAX
  elseif firstKeyWithValue[value] then
    local same = firstKeyWithValue[value]
    time, used = times[same], useds[same]
  else
    local timeText, usedText = match(value, '^([1-9]%d*) (%d+)$')
    if timeText then time, used = timeText + 0, usedText + 0 end -- Adding 0 converts faster than tonumber.
    readable = timeText and time <= MAX and used <= MAX
    if readable then firstKeyWithValue[value] = k end
  end

  times[k], useds[k], newLifetimes[k] = time, used, false
  if not readable then reply[k], anyUnreadable = UNREADABLE, true end
end

-- MGET also gives nil for a key that is not a string. One EXISTS usually proves that all the nils are missing keys.
if #missing > MAX_UNPACK or #missing > 0 and call('EXISTS', unpack(missing)) > 0 then
  for k = 1, #KEYS do
    if reply[k] == MISSING and kinds[k] ~= LEASES and call('EXISTS', KEYS[k]) == 1 then
      reply[k], anyUnreadable = UNREADABLE, true
    end
  end
end

---------------------------------------------------------------------------------------------------- Buckets

-- advanceBucket returns the time and the use of the bucket at key k, once it has refilled until now.
local function advanceBucket(k, cell, now)
  local rate, scale = cell[2], cell[3]
  local time, used, oldScale = times[k], useds[k], extras[k]
  if used > 0 and oldScale ~= scale then
    local parts = math.fmod(used, oldScale)
    used = min((used - parts) / oldScale * scale + ceil(parts * scale / oldScale), MAX)
  end
  if now <= time then return time, used end
  return now, used - min(used, (now - time) * rate)
end

local function saveBucket(k, cell, now, time, used)
  local rate, scale = cell[2], cell[3]
  times[k], useds[k], extras[k] = time, used, scale
  newLifetimes[k] = min(time + ceil(used / rate), MAX) - now
end

---------------------------------------------------------------------------------------------------- Plain programs

-- runPlain runs the commonest program, which takes from all of its counters and buckets or from none.
-- It does what runGeneral would do, at half the cost.
--
-- The key of cell c is KEYS[batch[programAt + c]]. The cell's three items start at batch[templateAt + 3 * c]:
-- a counter's end or a bucket's list {kind, rate, scale}, the most use that passes, and the need.
local function runPlain(programAt, templateAt, now, cellCount)
  for c = 1, cellCount do
    local k, itemsAt = batch[programAt + c], templateAt + 3 * c
    local maxUse = batch[itemsAt + 1]
    if kinds[k] == BUCKET then
      local _, used = advanceBucket(k, batch[itemsAt], now)
      if used > maxUse then return end
    else
      local used = times[k] > now and useds[k] or 0
      if used > maxUse then return end
    end
  end

  for c = 1, cellCount do
    local k, itemsAt = batch[programAt + c], templateAt + 3 * c
    local need = batch[itemsAt + 2]
    if kinds[k] == BUCKET then
      local cell = batch[itemsAt]
      local time, used = advanceBucket(k, cell, now)
      saveBucket(k, cell, now, time, used + need)
    elseif times[k] > now then
      local used = useds[k] + need
      useds[k] = used < MAX and used or MAX
      newLifetimes[k] = newLifetimes[k] or KEEP_TTL
    else
      local windowEnd = batch[itemsAt]
      times[k], useds[k] = windowEnd, need
      newLifetimes[k] = windowEnd - now
    end
  end
end

---------------------------------------------------------------------------------------------------- Any program

-- runGeneral runs any program. It and its functions are created only for a batch that needs them.
local runGeneral
if not allPlain then
  -- These describe the program that is running, as step.Result does.
  local now
  local drafts = {} -- by cell: its state at now, which is saved only if the program changes it
  local passed = {} -- by test: whether it passed
  local seenUse = {} -- by test: the use that it saw

  local function clamp(n)
    if n < 0 then return 0 end
    if n > MAX then return MAX end
    return n
  end

  -- holds reports whether one term of a step.If holds.
  local function holds(term)
    if term > 0 then return passed[term] end
    return term == 0 or not passed[-term]
  end

  -- advance fills a draft with the state of key k as it stands at now.
  local function advance(draft, cell, k)
    local kind = cell[1]
    local time, used, extra = times[k], useds[k], extras[k] or 0
    if kind == COUNTER then
      if time <= now then time, used = 0, 0 end
    elseif kind == SLIDING then
      local windowEnd, length = cell[2], cell[3]
      if time <= now then
        extra = time + length == windowEnd and used or 0
        time, used = windowEnd, 0
      end
    elseif kind == BUCKET then
      time, used = advanceBucket(k, cell, now)
    else
      used = call('ZCOUNT', KEYS[k], format('(%d', now), '+inf')
      reply[#reply + 1] = used
    end
    draft.kind, draft.cell, draft.k = kind, cell, k
    draft.time, draft.used, draft.extra, draft.changed = time, used, extra, false
  end

  -- slidingUse is a sliding counter's count, plus the share of the previous window's count that has not yet faded.
  local function slidingUse(draft)
    local length = draft.cell[3]
    return min(draft.used + ceil(draft.extra * min(draft.time - now, length) / length), MAX)
  end

  -- wait returns the time until a cell's use is at most maxUse. It is not for leases.
  local function wait(draft, maxUse)
    local time, used, extra = draft.time, draft.used, draft.extra
    maxUse = max(maxUse, 0)
    if draft.kind == COUNTER then
      local windowEnd = draft.cell[2]
      if time == 0 then return max(windowEnd - now, 0) end
      return time - now
    end
    if draft.kind == BUCKET then
      local rate = draft.cell[2]
      return min(time - now + ceil((used - maxUse) / rate), MAX)
    end
    local length = draft.cell[3]
    if used > maxUse then return time + length - min(floor(maxUse * length / used), MAX) - now end
    if extra == 0 then return time - now end
    return time - min(floor((maxUse - used) * length / extra), MAX) - now
  end

  -- runTests fills passed and seenUse, and returns the number of the test that refuses, or NO_TEST.
  local function runTests(tests)
    local refusedBy, refuserRank, refuserWait = NO_TEST, math.huge, 0
    for t = 1, #tests do
      local c, maxUse, rank, _amountToTake, if1, if2, fixedWait, _retryable, raisedBy = unpack(tests[t])
      if raisedBy and raisedBy > 0 then maxUse = maxUse + seenUse[raisedBy] end
      local draft = drafts[c] -- nil for step.NoCell
      local use, ok = 0, false
      if not if1 or holds(if1) and holds(if2) then
        if draft then use = draft.kind == SLIDING and slidingUse(draft) or draft.used end
        ok = use <= maxUse
        if not ok and rank > 0 and rank <= refuserRank then
          local testWait = fixedWait or 0
          if draft and draft.kind ~= LEASES then testWait = wait(draft, maxUse) end
          if rank < refuserRank or testWait > refuserWait then
            refusedBy, refuserRank, refuserWait = t, rank, testWait
          end
        end
      end
      passed[t], seenUse[t] = ok, use
    end
    return refusedBy
  end

  -- add adds n to a cell. If that opens a counter, its window ends `extendBy` after the cell's end.
  local function add(draft, n, extendBy)
    if n == 0 or n < 0 and draft.used == 0 then return end
    if draft.kind == COUNTER and draft.time == 0 then
      local windowEnd = draft.cell[2]
      draft.time = clamp(windowEnd + extendBy)
    end
    draft.used, draft.changed = clamp(draft.used + n), true
  end

  local function takeNeeds(tests)
    for t = 1, #tests do
      local c, amountToTake = tests[t][1], tests[t][4]
      if passed[t] then add(drafts[c], amountToTake, 0) end
    end
  end

  -- A key can hold too many leases to read, so lease and drop change them in Redis directly. The section Writing sets
  -- the key's TTL and deletes expired leases.
  local function lease(draft, id)
    local k, leaseEnd = draft.k, draft.cell[2]
    call('ZADD', KEYS[k], format('%d', leaseEnd), id)
    newLifetimes[k] = max(newLifetimes[k] or 0, leaseEnd - now)
    deleteUpTo[k] = max(now - slack, 0)
  end

  -- drop ends the lease of an id or, if that is '', the n leases that would expire first. It only marks them as
  -- expired, and the section Writing deletes them. Deleting them here could empty the key, and while a Cluster moves a
  -- key's hash slot, a script cannot touch a key that it has emptied.
  local function drop(draft, id, n)
    local key = KEYS[draft.k]
    local ids = {id}
    if id == '' then
      ids = call('ZRANGEBYSCORE', key, format('(%d', now), '+inf', 'LIMIT', '0', format('%d', max(n, 1)))
    end
    for i = 1, #ids do
      call('ZADD', key, 'XX', '0', ids[i])
    end
    deleteUpTo[draft.k] = deleteUpTo[draft.k] or 0
  end

  -- apply carries out one write. The id is for LEASE and DROP.
  local function apply(write, id)
    local op, _, _, _, _, c, n, onlyWindow, extendTest, extendAdd, extendMul, extendDiv = unpack(write)
    local draft = drafts[c]
    if onlyWindow ~= 0 and onlyWindow ~= draft.time then
      -- The write is meant for another window. Only a sliding counter still has the previous one.
      local length = draft.cell[3]
      if draft.kind == SLIDING and onlyWindow == draft.time - length then
        draft.extra, draft.changed = clamp(draft.extra + n), true
      end
      return
    end

    local extendBy = 0
    if extendTest then
      extendBy = min(ceil(clamp(seenUse[extendTest] + extendAdd) * extendMul / extendDiv), MAX)
    end
    if op == ADD then
      add(draft, n, extendBy)
    elseif op == ADD_AND_EXTEND then
      add(draft, n, extendBy)
      local windowEnd = clamp(draft.cell[2] + extendBy)
      if draft.time ~= 0 and windowEnd > draft.time then draft.time, draft.changed = windowEnd, true end
    elseif op == CLEAR then
      if draft.time ~= 0 then draft.time, draft.used, draft.changed = 0, 0, true end
    elseif op == LEASE then
      lease(draft, id)
    else
      drop(draft, id, n)
    end
  end

  -- runWrites applies the writes that are meant for this admission or refusal. Their ids start at ARGV[idAt].
  local function runWrites(writes, refusedBy, idAt)
    for w = 1, #writes do
      local op, firstRefusedBy, lastRefusedBy, if1, if2 = unpack(writes[w], 1, 5)
      local inRange = firstRefusedBy <= refusedBy and refusedBy <= lastRefusedBy
      if inRange and holds(if1) and holds(if2) then apply(writes[w], ARGV[idAt]) end
      if op == LEASE or op == DROP then idAt = idAt + 1 end
    end
  end

  local function save(draft)
    local k, time = draft.k, draft.time
    if draft.kind == BUCKET then
      saveBucket(k, draft.cell, now, time, draft.used)
    elseif draft.kind == SLIDING then
      local length = draft.cell[3]
      times[k], useds[k], extras[k] = time, draft.used, draft.extra
      newLifetimes[k] = time + length - now
    elseif time > 0 and time == times[k] then
      useds[k] = draft.used
      newLifetimes[k] = newLifetimes[k] or KEEP_TTL
    else
      times[k], useds[k] = time, draft.used
      newLifetimes[k] = time - now
    end
  end

  -- The key of cell c is KEYS[batch[programAt + c]], and the program's lease ids start at ARGV[idAt].
  function runGeneral(programAt, programNow, cells, tests, writes, idAt)
    now = programNow
    for c = 1, #cells do
      -- Drafts are reused, and a new one gets all its fields at once so that it need not grow.
      drafts[c] = drafts[c] or {kind = 0, cell = false, k = 0, time = 0, used = 0, extra = 0, changed = false}
      advance(drafts[c], cells[c], batch[programAt + c])
    end

    local refusedBy = runTests(tests)
    if refusedBy == NO_TEST then
      takeNeeds(tests)
    else
      local retryable = tests[refusedBy][8] == 1
      if retryable then return end
    end
    runWrites(writes, refusedBy, idAt)

    for c = 1, #cells do
      if drafts[c].changed then save(drafts[c]) end
    end
  end
end

---------------------------------------------------------------------------------------------------- Running

local programAt = firstProgramAt -- where the next program starts in batch
local idAt = 2 -- where its lease ids start in ARGV
while batch[programAt] do
  local templateAt = batch[programAt]
  local now, cellCount, steps = batch[templateAt], batch[templateAt + 1], batch[templateAt + 2]

  local readable = true
  if anyUnreadable then
    for c = 1, cellCount do
      if reply[batch[programAt + c]] == UNREADABLE then readable = false end
    end
  end

  if steps == PLAIN then
    if readable then runPlain(programAt, templateAt, now, cellCount) end
  else
    local cells, tests, writes, idCount = unpack(steps)
    if readable then runGeneral(programAt, now, cells, tests, writes, idAt) end
    idAt = idAt + idCount
  end
  programAt = programAt + 1 + cellCount
end

---------------------------------------------------------------------------------------------------- Writing

-- decimal writes a whole number in full, where Lua would round it to 14 digits.
-- Keys mostly share a few ends, counts and TTLs, and formatting each only once saves Redis much time.
local decimals = {}
local function decimal(n)
  local text = decimals[n]
  if not text then
    text = format('%d', n)
    decimals[n] = text
  end
  return text
end

local deleted = 0
for k = 1, #KEYS do
  local key, kind, lifetime = KEYS[k], kinds[k] or COUNTER, newLifetimes[k]
  if lifetime == KEEP_TTL then
    -- Overwriting only the count costs much less than SET. The count starts at offset 14 if the window's end has
    -- 13 digits, as it does from 2001 to 2286. The new count must be no shorter than the old.
    local time, count = times[k], decimal(useds[k])
    if time >= 1e12 and time < 1e13 and 14 + #count >= #reply[k] then
      call('SETRANGE', key, '14', count)
    else
      call('SET', key, decimal(time) .. ' ' .. count, 'KEEPTTL')
    end
  elseif lifetime then
    local ttl = fixedTTL > 0 and fixedTTL or max(lifetime, 0) + slack
    if kind == LEASES then
      if call('PTTL', key) < ttl then call('PEXPIRE', key, decimal(ttl)) end
    elseif times[k] == 0 then
      call('DEL', key)
    elseif kind == COUNTER and times[k] == MAX and fixedTTL == 0 then -- step.Forever
      call('SET', key, format('%d %d', times[k], useds[k]))
    elseif kind == COUNTER then
      call('SET', key, decimal(times[k]) .. ' ' .. decimal(useds[k]), 'PX', decimal(ttl))
    else
      call('SET', key, format('%d %d %d', times[k], useds[k], extras[k]), 'PX', decimal(ttl))
    end
  end
  if deleteUpTo[k] then
    local expired = min(call('ZCOUNT', key, '-inf', decimal(deleteUpTo[k])), MAX_DELETED - deleted)
    if expired > 0 then call('ZREMRANGEBYRANK', key, '0', decimal(expired - 1)) end
    deleted = deleted + expired
  end
end

return table.concat(reply, ',')
