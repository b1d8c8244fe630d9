# Add this to the values with which you install Istio:
#   meshConfig:
#     defaultConfig:
#       proxyStatsMatcher:
#         inclusionPrefixes:
#         - "cluster.outbound|8081||turnike.turnike.svc.cluster.local"
#         inclusionSuffixes:
#         - failure_mode_allowed
#         - ratelimit.error
#         - ext_authz.error
#         - streams_failed
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: turnike-public
  namespace: default
  annotations:
    envoyfilter.istio.io/referenced-services: turnike.turnike.svc.cluster.local
spec:
  workloadSelector:
    labels:
      istio: ingressgateway
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: INSERT_FIRST
      value:
        name: turnike.response
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: INSERT_FIRST
      value:
        name: turnike.headers
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: INSERT_FIRST
      value:
        name: turnike.id
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.route
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.cluster
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
          on_request_headers:
          - object_key: turnike.cluster
            factory_key: envoy.string
            format_string:
              text_format_source:
                inline_string: "%UPSTREAM_CLUSTER%"
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.strays
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
          default_source_code:
            inline_string: |
              local hosts = {
                ["shop.example.com"] = {domain = "shop", refuse = true},
              }
              local cluster_state = "turnike.cluster"
              local told = {}

              -- closest returns the hosts entry that Envoy would pick for a name: the name itself, or the longest wildcard.
              local function closest(name)
                local pattern = name
                while name and not hosts[pattern] do
                  name = name:match("%.(.*)")
                  pattern = name and "*." .. name
                end
                return pattern
              end

              function envoy_on_request(handle)
                local host = (handle:headers():get(":authority") or ""):lower()
                -- No real name is longer than this, and closest takes the square of the length.
                local name = (host:match("^%b[]") or host:match("^[^:]*")):sub(-256):gsub("%.$", "")
                local pattern = closest(name)
                local policy = hosts[pattern]
                if not policy or policy.domain == handle:filterContext():get("domain") then
                  return
                end
                -- A redirect, a direct response or a 404 has no cluster, and no limits on any virtual host.
                if handle:streamInfo():filterState():get(cluster_state) == "-" then
                  return
                end
                if os.time() - (told[pattern] or 0) >= 60 then
                  told[pattern] = os.time()
                  handle:logErr("turnike: the policy " .. policy.domain .. " is for " .. pattern .. ", but is not on the virtual host that serves " ..
                    name:gsub("[^%w._-]", "?") .. "; spell the policy's hosts as the routes do")
                end
                if policy.refuse then
                  handle:respond({[":status"] = "503"}, "")
                end
              end
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.report
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
          domain: turnike
          timeout: "10s"
          rate_limit_service:
            grpc_service:
              envoy_grpc:
                cluster_name: "outbound|8081||turnike.turnike.svc.cluster.local"
                authority: turnike.turnike.svc.cluster.local
              retry_policy:
                retry_back_off:
                  base_interval: "0.001s"
                  max_interval: "10s"
                num_retries: 3
                retry_on: "connect-failure,refused-stream"
                retry_host_predicate:
                - name: envoy.retry_host_predicates.previous_hosts
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                host_selection_retry_max_attempts: "5"
            transport_api_version: V3
          disable_x_envoy_ratelimited_header: true
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.body
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.shed
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.router
    patch:
      operation: INSERT_BEFORE
      value:
        name: turnike.decide
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
          grpc_service:
            envoy_grpc:
              cluster_name: "outbound|8081||turnike.turnike.svc.cluster.local"
              authority: turnike.turnike.svc.cluster.local
            timeout: "1s"
            initial_metadata:
            - key: x-turnike-address
              value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
            - key: x-turnike-cluster
              value: "to:%UPSTREAM_CLUSTER%"
            - key: x-turnike-id
              value: "%FILTER_STATE(turnike.id:PLAIN)%"
            retry_policy:
              retry_back_off:
                base_interval: "0.001s"
                max_interval: "1s"
              num_retries: 3
              retry_on: "connect-failure,refused-stream"
              retry_host_predicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: "5"
          transport_api_version: V3
          failure_mode_allow: true
          metadata_context_namespaces:
          - turnike
          allowed_headers:
            patterns:
            - exact: ":method"
            - exact: authorization
            - exact: content-type
            - exact: x-api-key
          encode_raw_headers: true
        disabled: true
  - applyTo: VIRTUAL_HOST
    match:
      context: GATEWAY
    patch:
      operation: MERGE
      value:
        routes:
        - name: turnike.no_route
          match:
            prefix: "/"
          direct_response:
            status: 404
        typed_per_filter_config:
          turnike.body:
            "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
            disabled: true
          turnike.decide:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
            check_settings:
              context_extensions:
                domain: rest
                turnike: "v1;headers=content-type"
          turnike.headers:
            "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
            disabled: true
          turnike.id:
            "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
            disabled: true
          turnike.report:
            "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
            disabled: true
          turnike.response:
            "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
            disabled: true
          turnike.shed:
            "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
            disabled: true
          turnike.strays:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.LuaPerRoute
            filter_context:
              domain: rest
  - applyTo: VIRTUAL_HOST
    match:
      context: GATEWAY
      routeConfiguration:
        vhost:
          domainName: shop.example.com
    patch:
      operation: MERGE
      value:
        routes:
        - name: turnike.no_route
          match:
            prefix: "/"
          direct_response:
            status: 404
        typed_per_filter_config:
          turnike.body:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.LuaPerRoute
            source_code:
              inline_string: |
                local routes = {
                  ["*"] = {
                    {"hooks", "**"},
                  },
                  ["POST"] = {
                    {"hooks", "**"},
                    {"orders", "*", "notes"},
                  },
                }
                local client_headers = {"authorization", "x-api-key"}
                local shed_header = "x-turnike-shed"
                local answer_namespace, status_key = "envoy.filters.http.ext_authz", "turnike_status"
                local max_body, ignore_case, format_suffix, shadow = 262144, false, false, false
                local namespace, key = "turnike", "body"
                local mark_read, mark_too_large, mark_ambiguous = "read:", "too-large", "ambiguous"

                -- Bounds the large bodies that wait for a decision, so that each gets one in time.
                -- Each of Envoy's workers runs its own copy of this script, and so has its own budget.

                local LARGE = 16 * 1024
                local BUDGET = 64 * 1024 * 1024
                -- No script hears of a client that hangs up, so a hold also ends by itself.
                local HOLD_MS = 2000
                -- With this many more refusals than admissions, a client may send one large body in each RETRY_MS.
                local MAX_REFUSALS, RETRY_MS = 16, 100
                local BUSY = '{"code":"too_many_large_bodies","message":"Too many large requests at once. Try again later."}'

                -- holds is a queue, from first to last.
                local holds, first, last = {}, 1, 0
                local clients, free = {}, BUDGET
                -- A request's hold is noted apart from its body, since reading a namespace copies all of it.
                local hold_namespace = namespace .. ".hold"

                local function client_key(handle, headers)
                  local parts = {(handle:streamInfo():downstreamRemoteAddress():gsub(":%d+$", ""))}
                  for i, name in ipairs(client_headers) do parts[i + 1] = headers:get(name) or "" end
                  return table.concat(parts, "\n")
                end

                -- Gives a hold's bytes back. The hold stays in the queue, which keeps its client's refusals in mind.
                local function release(hold)
                  hold.client.bytes = hold.client.bytes - hold.bytes
                  free = free + hold.bytes
                  hold.bytes = 0
                end

                local function expire(now)
                  while first <= last and math.abs(now - holds[first].time) >= HOLD_MS do
                    local hold = holds[first]
                    release(hold)
                    if hold.client.last == first then clients[hold.key] = nil end
                    holds[first], first = nil, first + 1
                  end
                end

                -- Returns the id of a new hold, or nil if there is no room. A client may hold only as much as is free.
                local function take(key, bytes, now)
                  local client = clients[key] or {bytes = 0, refusals = 0}
                  if client.bytes + bytes > free then return nil end
                  if client.refusals >= MAX_REFUSALS and now - holds[client.last].time < RETRY_MS then return nil end
                  last = last + 1
                  holds[last] = {key = key, client = client, bytes = bytes, time = now}
                  clients[key], client.last = client, last
                  client.bytes = client.bytes + bytes
                  free = free - bytes
                  return last
                end

                -- Returns the request's body or, if the budget has no room for it, nil and whether it was buffered.
                -- length is nil if the request states none.
                local function read_within_budget(handle, headers, length)
                  if length and length <= LARGE then return handle:body(true) end
                  local key = client_key(handle, headers)
                  expire(handle:timestamp())

                  -- A body of no stated length is taken for a large one if its client has lately sent one.
                  local id
                  if length or clients[key] then
                    id = take(key, length or max_body, handle:timestamp())
                    if not id then return nil, false end
                  end
                  local body = handle:body(true)

                  expire(handle:timestamp())
                  if body:length() <= LARGE then
                    if holds[id] then release(holds[id]) end
                    return body
                  end
                  if not holds[id] then id = take(key, math.min(body:length(), max_body), handle:timestamp()) end
                  if not id then return nil, true end
                  handle:streamInfo():dynamicMetadata():set(hold_namespace, "id", id)
                  return body
                end

                -- Has the next filter answer 503 after a while, and drops the body as it comes. An answer at once would close the
                -- connection, and bring the next body at once.
                local function shed(handle, headers, buffered)
                  headers:replace(shed_header, "1")
                  headers:replace("x-envoy-fault-delay-request", tostring(math.random(1000, 4000)))
                  handle:streamInfo():dynamicMetadata():set(hold_namespace, "shed", true)
                  if buffered then return handle:body(true):setBytes("") end
                  for chunk in handle:bodyChunks() do chunk:setBytes("") end
                end

                function envoy_on_response(handle)
                  local metadata = handle:streamInfo():dynamicMetadata()
                  local note = metadata:get(hold_namespace)
                  if not note then return end
                  if note.shed then
                    handle:headers():replace("retry-after", "1")
                    handle:headers():replace("content-type", "application/json")
                    handle:headers():replace("content-length", tostring(#BUSY))
                    handle:body(true):setBytes(BUSY)
                  end

                  local hold = holds[note.id]
                  if not hold then return end
                  release(hold)
                  local refused = (metadata:get(answer_namespace) or {})[status_key]
                  local refusals = hold.client.refusals + (refused and 1 or -1)
                  hold.client.refusals = math.max(0, math.min(refusals, 2 * MAX_REFUSALS))
                end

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
          turnike.decide:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
            check_settings:
              context_extensions:
                domain: shop
                turnike: "v1;address;method;host;path;headers=authorization,content-type,x-api-key;bodies=* /hooks/**,POST /orders/*/notes;report;response=x-order-id;ids;lost;strips=x-plan"
          turnike.headers:
            "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutationPerRoute
            mutations:
              request_mutations:
              - remove_on_match:
                  key_matcher:
                    safe_regex:
                      regex: "x[-_]plan"
              - remove: x-api_key
              - remove: x_api-key
              - remove: x_api_key
          turnike.id:
            "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
            on_request_headers:
            - object_key: turnike.id
              factory_key: envoy.string
              format_string:
                text_format_source:
                  inline_string: "%UNIQUE_ID%"
          turnike.report:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
            rate_limits:
            - actions:
              - generic_key:
                  descriptor_value: v1
                  descriptor_key: turnike.report
              - metadata:
                  descriptor_key: receipt
                  metadata_key:
                    key: envoy.filters.http.ext_authz
                    path:
                    - key: turnike_receipt
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: due
                    text: "(metadata.filter_metadata['envoy.filters.http.ext_authz'].turnike_from <= double(response.code) && double(response.code) <= metadata.filter_metadata['envoy.filters.http.ext_authz'].turnike_to || (!has(response.code) || response.code < 200 || response.code_details != 'via_upstream') && (metadata.filter_metadata['envoy.filters.http.ext_authz'].turnike_from == 0.0 || (response.code_details == 'no_healthy_upstream' || response.code_details.startsWith('upstream_reset_before_response_started')) && response.code == 200)) ? 1 : 1 / 0"
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: code
                    skip_if_error: true
                    text: response.code
              - metadata:
                  descriptor_key: response.x-order-id
                  metadata_key:
                    key: turnike
                    path:
                    - key: response.x-order-id
                  skip_if_absent: true
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: details
                    skip_if_error: true
                    text: "response.code_details in ['response_timeout', 'upstream_per_try_timeout'] && ('grpc-timeout' in request.headers || 'x-envoy-internal' in request.headers) ? 'max_duration_timeout' : response.code_details"
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: size
                    skip_if_error: true
                    text: "request.size < request.total_size ? request.size : request.total_size"
              apply_on_stream_done: true
            - actions:
              - generic_key:
                  descriptor_value: "v1;address;method;host;path;headers=authorization,content-type,x-api-key;bodies=* /hooks/**,POST /orders/*/notes;report;response=x-order-id;ids;lost;strips=x-plan"
                  descriptor_key: turnike.lost
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: due
                    text: "(!('envoy.filters.http.ext_authz' in metadata.filter_metadata && has(metadata.filter_metadata['envoy.filters.http.ext_authz'].turnike_answered))) ? 1 : 1 / 0"
              - remote_address: {}
              - request_headers:
                  header_name: ":method"
                  descriptor_key: method
                  skip_if_absent: true
              - request_headers:
                  header_name: ":authority"
                  descriptor_key: host
                  skip_if_absent: true
              - request_headers:
                  header_name: ":path"
                  descriptor_key: path
                  skip_if_absent: true
              - request_headers:
                  header_name: authorization
                  descriptor_key: header.authorization
                  skip_if_absent: true
              - request_headers:
                  header_name: content-type
                  descriptor_key: header.content-type
                  skip_if_absent: true
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: header.x-api-key
                    skip_if_error: true
                    text: "request.headers['x-api-key']"
              - metadata:
                  descriptor_key: body
                  metadata_key:
                    key: turnike
                    path:
                    - key: body
                  skip_if_absent: true
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: id
                    skip_if_error: true
                    text: "filter_state['turnike.id']"
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: code
                    skip_if_error: true
                    text: response.code
              - metadata:
                  descriptor_key: response.x-order-id
                  metadata_key:
                    key: turnike
                    path:
                    - key: response.x-order-id
                  skip_if_absent: true
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: details
                    skip_if_error: true
                    text: "response.code_details in ['response_timeout', 'upstream_per_try_timeout'] && ('grpc-timeout' in request.headers || 'x-envoy-internal' in request.headers) ? 'max_duration_timeout' : response.code_details"
              - extension:
                  name: envoy.rate_limit_descriptors.expr
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                    descriptor_key: size
                    skip_if_error: true
                    text: "request.size < request.total_size ? request.size : request.total_size"
              apply_on_stream_done: true
            domain: shop
          turnike.response:
            "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
            response_rules:
            - header: x-order-id
              on_header_present:
                metadata_namespace: turnike
                key: response.x-order-id
          turnike.shed:
            "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            delay:
              header_delay: {}
              percentage:
                numerator: 100
            abort:
              http_status: 503
              percentage:
                numerator: 100
            headers:
            - name: x-turnike-shed
              present_match: true
          turnike.strays:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.LuaPerRoute
            filter_context:
              domain: shop
        request_body_buffer_limit: "1048576"
