-- Makes the changes that step.Run makes, for a batch of programs, and returns only what it read.
-- batch.go and shape.go describe the arguments and the reply.
-- Arithmetic follows package step operation for operation.
local MAX = 9007199254740991
local CHUNK = 1000 -- unpack fails on many thousands of values
local COUNTER, SLIDING, BUCKET, LEASES = 0, 1, 2, 3
local ADD, PUSH, CLEAR, LEASE = 0, 1, 2, 3
local PATTERNS = {[COUNTER] = '^([1-9]%d*) (%d+)$', '^(%d+) (%d+) (%d+)$', '^(%d+) (%d+) ([1-9]%d*)$'}
local call, format, match, sub = redis.call, string.format, string.match, string.sub
local min, max, ceil, floor = math.min, math.max, math.ceil, math.floor
local KEYS, ARGV = KEYS, ARGV
local slack, fixedTTL, shapes, kinds, programs = unpack(cjson.decode(ARGV[1]))

-- Every key is read and checked before anything is written, so that no program stops halfway.
local read = call('MGET', unpack(KEYS, 1, min(#KEYS, CHUNK)))
for k = CHUNK + 1, #KEYS do read[k] = call('MGET', KEYS[k])[1] end

-- By key: its state; and once that has changed, how long it matters, or true if its TTL stands.
-- A table that starts at its size is spared growing.
local function sized() return {unpack(read, 1, min(#KEYS, CHUNK))} end
local times, useds, extras, lives, trims = sized(), sized(), {}, sized(), {}
local counts, absent, damaged, ends, firstWith = {}, {}, false, {}, {}
for k = 1, #KEYS do
  local value, kind, time, used, ok = read[k], kinds[k] or COUNTER, 0, 0, true
  local twin = kind == COUNTER and firstWith[value]
  if twin then
    time, used = times[twin], useds[twin] -- Small counts in one window are often the same text.
  elseif kind == LEASES then
    local type = call('TYPE', KEYS[k]).ok
    ok, read[k] = type == 'zset' or type == 'none', ''
  elseif value then
    -- Counters mostly share a few ends of 13 digits, and each of those is parsed once.
    local known = kind == COUNTER and ends[sub(value, 1, 14)]
    if known then
      time, used = known, (match(value, '^%d+$', 15) or MAX + 1) + 0
      ok = used <= MAX
      if ok then firstWith[value] = k end
    else
      local a, b, c = match(value, PATTERNS[kind])
      if a then time, used = a + 0, b + 0 end
      if c then extras[k] = c + 0 elseif a and #a == 13 then ends[a .. ' '] = time end
      ok = a and time <= MAX and used <= MAX and (not c or extras[k] <= MAX)
    end
  else
    absent[#absent + 1], read[k] = KEYS[k], ''
  end
  times[k], useds[k], lives[k] = time, used, false
  if not ok then read[k], damaged = '!', true end
end
-- MGET takes a key of another type for a missing one.
if #absent > CHUNK or #absent > 0 and call('EXISTS', unpack(absent)) > 0 then
  for k = 1, #KEYS do
    if read[k] == '' and kinds[k] ~= LEASES and call('EXISTS', KEYS[k]) == 1 then read[k], damaged = '!', true end
  end
end

-- Returns the function that runs any program. Making its closures is dear, so a batch of plain programs does not.
local function general()
  -- By cell of the program in hand: its key, its state at now, and whether that changed. By test: its verdict.
  local K, T, U, X, changed, passed, saw = {}, {}, {}, {}, {}, {}, {}

  local function clamp(n)
    return n < 0 and 0 or n > MAX and MAX or n
  end

  local function holds(ref)
    return ref == 0 or passed[ref] or ref < 0 and not passed[-ref]
  end

  local function load(cell, c, now)
    local kind, k = cell[1], K[c]
    local time, used, extra = times[k], useds[k], extras[k] or 0
    if kind == COUNTER then
      if time <= now then time, used = 0, 0 end
    elseif kind == SLIDING then
      if time <= now then
        extra = time + cell[3] == cell[2] and used or 0
        time, used = cell[2], 0
      end
    elseif kind == BUCKET then
      local rate, scale = cell[2], cell[3]
      if used > 0 and extra ~= scale then
        local parts = math.fmod(used, extra)
        used = min((used - parts) / extra * scale + ceil(parts * scale / extra), MAX)
      end
      if now > time then used = used - min(used, (now - time) * rate) end
      time, extra = max(time, now), scale
    else
      used = call('ZCOUNT', KEYS[k], format('(%d', now), '+inf')
      counts[#counts + 1] = used
    end
    T[c], U[c], X[c], changed[c] = time, used, extra, false
  end

  local function wait(cell, c, room, now)
    local kind, time, used = cell[1], T[c], U[c]
    room = max(room, 0)
    if kind == COUNTER then return time == 0 and max(cell[2] - now, 0) or time - now end
    if kind == BUCKET then return min(time - now + ceil((used - room) / cell[2]), MAX) end
    local span = cell[3]
    if used > room then return time + span - min(floor(room * span / used), MAX) - now end
    if X[c] == 0 then return time - now end
    return time - min(floor((room - used) * span / X[c]), MAX) - now
  end

  -- Waits only choose among refusals, which matters only to a program with writes.
  local function answerOf(cells, tests, now, exact)
    local answer, bestRank, bestWait = 0, 256, 0
    for i = 1, #tests do
      local test = tests[i]
      local c, room, rank = test[1], test[2], test[3]
      local use, ok = 0, false
      if not test[5] or holds(test[5]) and holds(test[6]) then
        local cell = cells[c]
        if cell then
          use = U[c]
          if cell[1] == SLIDING then use = min(use + ceil(X[c] * min(T[c] - now, cell[3]) / cell[3]), MAX) end
        end
        ok = use <= room
        if not ok and rank > 0 and rank <= bestRank then
          if not exact then return i end
          local w = cell and cell[1] ~= LEASES and wait(cell, c, room, now) or test[7] or 0
          if rank < bestRank or w > bestWait then answer, bestRank, bestWait = i, rank, w end
        end
      end
      passed[i], saw[i] = ok, use
    end
    return answer
  end

  local function add(cell, c, n, later)
    if n == 0 or n < 0 and U[c] == 0 then return end
    if T[c] == 0 and cell[1] == COUNTER then T[c] = clamp(cell[2] + later) end
    U[c], changed[c] = clamp(U[c] + n), true
  end

  local function write(w, cell, c, id, now)
    local op, n, only, k = w[2], w[3], w[8], K[c]
    local later = w[9] and min(ceil(clamp(saw[w[9]] + w[10]) * w[11] / w[12]), MAX) or 0
    if only ~= 0 and only ~= T[c] then
      if cell[1] == SLIDING and only == T[c] - cell[3] then X[c], changed[c] = clamp(X[c] + n), true end
    elseif op == ADD or op == PUSH then
      add(cell, c, n, later)
      if op == PUSH and T[c] ~= 0 and clamp(cell[2] + later) > T[c] then T[c], changed[c] = clamp(cell[2] + later), true end
    elseif op == CLEAR then
      if T[c] ~= 0 then T[c], U[c], changed[c] = 0, 0, true end
    elseif op == LEASE then
      call('ZADD', KEYS[k], format('%d', cell[2]), id)
      lives[k], trims[k] = max(lives[k] or 0, cell[2] - now), max(now - slack, 0)
    else
      -- A dropped lease lapses now and goes at the end: while its slot migrates, a key that has emptied cannot be touched again.
      local ids = id ~= '' and {id} or call('ZRANGEBYSCORE', KEYS[k], format('(%d', now), '+inf', 'LIMIT', '0', format('%d', max(n, 1)))
      for i = 1, #ids do call('ZADD', KEYS[k], 'XX', '0', ids[i]) end
      trims[k] = trims[k] or 0
    end
  end

  return function(at, id, now, cells, tests, writes)
    for c = 1, #cells do
      K[c] = programs[at + c]
      load(cells[c], c, now)
    end
    local answer = answerOf(cells, tests, now, #writes > 0)
    if answer == 0 then
      for i = 1, #tests do
        local c = tests[i][1]
        if passed[i] then add(cells[c], c, tests[i][4], 0) end
      end
    elseif tests[answer][8] == 1 then
      return
    end
    for i = 1, #writes do
      local w = writes[i]
      if w[4] <= answer and answer <= w[5] and holds(w[6]) and holds(w[7]) then write(w, cells[w[1]], w[1], ARGV[id], now) end
      if w[2] >= LEASE then id = id + 1 end
    end
    for c = 1, #cells do
      if changed[c] then
        local cell, k, time = cells[c], K[c], T[c]
        if cell[1] == SLIDING then
          lives[k] = time + cell[3] - now
        elseif cell[1] == BUCKET then
          lives[k] = min(time + ceil(U[c] / cell[2]), MAX) - now
        elseif time > 0 and time == times[k] then
          lives[k] = lives[k] or true
        else
          lives[k] = time - now
        end
        times[k], useds[k] = time, U[c]
        if cell[1] ~= COUNTER then extras[k] = X[c] end
      end
    end
  end
end

-- The commonest program, cut short: it takes from every one of its counters, or from none.
local function runPlain(at, now, ends, rooms, needs)
  local programs, times, useds, lives = programs, times, useds, lives
  for c = 1, #ends do
    local k = programs[at + c]
    if (times[k] > now and useds[k] or 0) > rooms[c] then return end
  end
  for c = 1, #ends do
    local k = programs[at + c]
    if times[k] > now then
      useds[k], lives[k] = useds[k] + needs[c], lives[k] or true
    else
      times[k], useds[k], lives[k] = ends[c], needs[c], ends[c] - now
    end
  end
end

local at, id, run = 1, 2, nil
while programs[at] do
  local shape, ok = shapes[programs[at]], true
  local size, ids = #shape[2], shape[5]
  for c = 1, damaged and size or 0 do
    if read[programs[at + c]] == '!' then ok = false end
  end
  if ok and ids then
    run = run or general()
    run(at, id, shape[1], shape[2], shape[3], shape[4])
  elseif ok then
    runPlain(at, shape[1], shape[2], shape[3], shape[4])
  end
  at, id = at + size + 1, id + (ids or 0)
end

-- The keys that open together mostly get the same value and TTL, so each is formatted once.
local ttls, digits, lastTime, lastUsed, lastValue = {}, {}
for k = 1, #KEYS do
  local life, kind, time = lives[k], kinds[k] or COUNTER, times[k]
  if life == true then
    -- SETRANGE costs less than SET, and will do if the new count covers the old.
    local used = digits[useds[k]]
    if not used then
      used = format('%d', useds[k])
      digits[useds[k]] = used
    end
    if time >= 1e12 and time < 1e13 and 14 + #used >= #read[k] then
      call('SETRANGE', KEYS[k], '14', used)
    else
      call('SET', KEYS[k], format('%d %s', time, used), 'KEEPTTL')
    end
  elseif life then
    local ttl = fixedTTL > 0 and fixedTTL or life > 0 and life + slack or slack
    local px = ttls[ttl] or format('%d', ttl)
    ttls[ttl] = px
    if kind == LEASES then
      if call('PTTL', KEYS[k]) < ttl then call('PEXPIRE', KEYS[k], px) end
    elseif time == 0 then
      call('DEL', KEYS[k])
    elseif kind ~= COUNTER then
      call('SET', KEYS[k], format('%d %d %d', time, useds[k], extras[k]), 'PX', px)
    else
      if time ~= lastTime or useds[k] ~= lastUsed then lastTime, lastUsed, lastValue = time, useds[k], format('%d %d', time, useds[k]) end
      call('SET', KEYS[k], lastValue, 'PX', px)
    end
  end
end
for k, time in pairs(trims) do call('ZREMRANGEBYSCORE', KEYS[k], '-inf', format('%d', time)) end
return table.concat(read, ',') .. ';' .. table.concat(counts, ',')
