-- Marks a request that has a body of no stated length, though its method seldom has one.

local function needs_mark(handle, headers)
  local method, upgrade = headers:get(":method"):upper(), headers:get("upgrade")
  if headers:get("content-length") and not upgrade then return false end
  if preflights and method == "OPTIONS" and headers:get("access-control-request-method") then return true end
  -- Over HTTP/3, a request with no body may end after its headers too.
  if upgrade or handle:streamInfo():protocol() == "HTTP/3" then return false end
  for _, bodiless in ipairs(methods) do
    if method == bodiless then return true end
  end
  return false
end

-- Lua cannot ask whether a request ends with its headers. But they go on, with the mark,
-- as soon as the script has to wait for a chunk, and so nothing is buffered.
function envoy_on_request(handle)
  local headers = handle:headers()
  if not needs_mark(handle, headers) then return end
  headers:replace(mark, "true")
  for _ in handle:bodyChunks() do return end
  if not handle:trailers() then headers:remove(mark) end
end
