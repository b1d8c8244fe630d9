-- Puts the body in metadata, on the routes whose rules read it. Turnike refuses a
-- request on such a route that comes without one, so this matches every spelling that it does.

local function byte(hex) return string.char(tonumber(hex, 16)) end

-- A segment with a broken escape stays as it is.
local function decode(raw)
  if not raw:find("%", 1, true) or raw:gsub("%%%x%x", ""):find("%", 1, true) then return raw end
  return (raw:gsub("%%(%x%x)", byte))
end

local function split(path)
  local segments = {}
  for raw in path:gmatch("[^/]+") do
    local segment = decode(raw)
    if segment == ".." then
      segments[#segments] = nil
    elseif segment ~= "." then
      segments[#segments + 1] = segment
    end
  end
  return segments
end

local function same(literal, segment)
  if literal == segment then return true end
  -- Lua folds only ASCII, so any other letter might be the same.
  return ignore_case and (literal:lower() == segment:lower() or (literal .. segment):find("[\128-\255]"))
end

local function matches(route, segments)
  for i, want in ipairs(route) do
    if want == "**" and i == #route then return true end
    if not segments[i] or want ~= "*" and not same(want, segments[i]) then return false end
  end
  return #route == #segments
end

local function matches_some(own, segments)
  for _, route in ipairs(own) do
    if matches(route, segments) then return true end
  end
  return false
end

local function matches_any(own, path)
  local segments = split(path)
  if matches_some(own, segments) then return true end
  local stem = format_suffix and (segments[#segments] or ""):match("^(.+)%.")
  if not stem then return false end
  segments[#segments] = stem
  return matches_some(own, segments)
end

local function reads_body(method, target)
  local own = routes[method] or routes["*"]
  if not own then return false end
  local path = target:match("^[^?#]*")
  if matches_any(own, path) then return true end
  -- An upstream may read %2F as a slash.
  local slashed, count = path:gsub("%%2[Ff]", "/")
  return count > 0 and matches_any(own, slashed)
end

-- Returns the body's mark, whether the request must be shed, and if so whether its body was buffered.
local function mark(handle, headers)
  -- Envoy joins a repeated content-type with a comma.
  local content_type = headers:get("content-type") or ""
  if headers:get("upgrade") or content_type:find(",", 1, true) then return mark_ambiguous end
  if content_type:match("^[^;]*"):lower():find("^multipart/form%-data[ \t]*$") then return nil end
  local length = tonumber(headers:get("content-length") or "")
  -- A body of no stated length may outgrow the buffer. Envoy then answers 413, which in shadow no client may get.
  if length and length > max_body or shadow and not length then return mark_too_large end
  local body, buffered = read_within_budget(handle, headers, length)
  if not body then return mark_too_large, not shadow, buffered end
  if body:length() > max_body then return mark_too_large end
  return mark_read .. handle:base64Escape(body:getBytes(0, body:length()))
end

function envoy_on_request(handle)
  local headers = handle:headers()
  headers:remove(shed_header)
  if not reads_body(headers:get(":method"):upper(), headers:get(":path") or "") then return end
  local value, must_shed, buffered = mark(handle, headers)
  if value then handle:streamInfo():dynamicMetadata():set(namespace, key, value) end
  if must_shed then shed(handle, headers, buffered) end
end
