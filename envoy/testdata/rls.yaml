static_resources:
  listeners:
  - name: shop
    address:
      socket_address:
        address: "127.0.0.1"
        port_value: 10000
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: shop
          route_config:
            virtual_hosts:
            - name: "*"
              domains:
              - "*"
              routes:
              - match:
                  prefix: "/"
                  grpc: {}
                route:
                  cluster: upstream_shop/grpc
                  timeout: "0s"
              - match:
                  prefix: "/"
                route:
                  cluster: upstream_shop
                  timeout: "0s"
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
                      local answer_namespace, status_key = "envoy.filters.http.ratelimit", "turnike_status"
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
                  "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                  rate_limits:
                  - actions:
                    - generic_key:
                        descriptor_value: "v1;address;method;host;path;headers=authorization,content-type,x-api-key;bodies=* /hooks/**,POST /orders/*/notes;report;response=x-order-id;ids;lost;statuses=403,429;writes=ratelimit;strips=x-plan"
                        descriptor_key: turnike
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
                  domain: shop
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
                    response_mutations:
                    - append:
                        header:
                          key: ratelimit
                          value: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:turnike_h_ratelimit)%"
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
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
                          key: envoy.filters.http.ratelimit
                          path:
                          - key: turnike_receipt
                    - extension:
                        name: envoy.rate_limit_descriptors.expr
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                          descriptor_key: due
                          text: "(metadata.filter_metadata['envoy.filters.http.ratelimit'].turnike_from <= double(response.code) && double(response.code) <= metadata.filter_metadata['envoy.filters.http.ratelimit'].turnike_to || (!has(response.code) || response.code < 200 || response.code_details != 'via_upstream') && (metadata.filter_metadata['envoy.filters.http.ratelimit'].turnike_from == 0.0 || (response.code_details == 'no_healthy_upstream' || response.code_details.startsWith('upstream_reset_before_response_started')) && response.code == 200)) ? 1 : 1 / 0"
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
                        descriptor_value: "v1;address;method;host;path;headers=authorization,content-type,x-api-key;bodies=* /hooks/**,POST /orders/*/notes;report;response=x-order-id;ids;lost;statuses=403,429;writes=ratelimit;strips=x-plan"
                        descriptor_key: turnike.lost
                    - extension:
                        name: envoy.rate_limit_descriptors.expr
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                          descriptor_key: due
                          text: "(!('envoy.filters.http.ratelimit' in metadata.filter_metadata && has(metadata.filter_metadata['envoy.filters.http.ratelimit'].turnike_answered))) ? 1 : 1 / 0"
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
            ignore_port_in_host_matching: true
          http_filters:
          - name: turnike.id
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
            disabled: true
          - name: turnike.headers
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
            disabled: true
          - name: turnike.response
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
            disabled: true
          - name: turnike.report
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: turnike
              timeout: "10s"
              rate_limit_service:
                grpc_service:
                  envoy_grpc:
                    cluster_name: turnike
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
          - name: turnike.body
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            disabled: true
          - name: turnike.shed
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            disabled: true
          - name: turnike.decide
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: turnike
              timeout: "1s"
              rate_limit_service:
                grpc_service:
                  envoy_grpc:
                    cluster_name: turnike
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
              disable_x_envoy_ratelimited_header: true
            disabled: true
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
          http_protocol_options:
            ignore_http_11_upgrade:
            - safe_regex:
                regex: "[^wW].*"
          http2_protocol_options:
            max_concurrent_streams: 100
            initial_stream_window_size: 262144
          stream_idle_timeout: "300s"
          stream_flush_timeout: "60s"
          request_headers_timeout: "30s"
          use_remote_address: true
          upgrade_configs:
          - upgrade_type: websocket
          local_reply_config:
            mappers:
            - filter:
                metadata_filter:
                  matcher:
                    filter: envoy.filters.http.ratelimit
                    path:
                    - key: turnike_status
                    value:
                      double_match:
                        exact: 403
                  match_if_key_not_found: false
              status_code: 403
    per_connection_buffer_limit_bytes: 262144
  clusters:
  - name: turnike
    type: STRICT_DNS
    connect_timeout: "5s"
    load_assignment:
      cluster_name: turnike
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: localhost
                port_value: 8081
    health_checks:
    - timeout: "2s"
      interval: "0.500s"
      unhealthy_threshold: 2
      healthy_threshold: 1
      grpc_health_check: {}
      no_traffic_interval: "0.500s"
    circuit_breakers:
      thresholds:
      - max_connections: 1073741824
        max_pending_requests: 1073741824
        max_requests: 1073741824
        max_retries: 1073741824
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options: {}
    dns_lookup_family: V4_PREFERRED
    common_lb_config:
      healthy_panic_threshold: {}
  - name: upstream_shop
    connect_timeout: "5s"
    load_assignment:
      cluster_name: upstream_shop
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: "127.0.0.1"
                port_value: 8000
    circuit_breakers:
      thresholds:
      - max_connections: 1073741824
        max_pending_requests: 1073741824
        max_requests: 1073741824
        max_retries: 1073741824
  - name: upstream_shop/grpc
    connect_timeout: "5s"
    load_assignment:
      cluster_name: upstream_shop/grpc
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: "127.0.0.1"
                port_value: 8000
    circuit_breakers:
      thresholds:
      - max_connections: 1073741824
        max_pending_requests: 1073741824
        max_requests: 1073741824
        max_retries: 1073741824
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        use_downstream_protocol_config:
          http2_protocol_options: {}
overload_manager:
  refresh_interval: "0.100s"
  resource_monitors:
  - name: envoy.resource_monitors.global_downstream_max_connections
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
      max_active_downstream_connections: "10000"
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes: "2147483648"
  actions:
  - name: envoy.overload_actions.shrink_heap
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.8
  - name: envoy.overload_actions.reduce_timeouts
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.8
    typed_config:
      "@type": type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
      timer_scale_factors:
      - timer: HTTP_DOWNSTREAM_STREAM_IDLE
        min_timeout: "10s"
  - name: envoy.overload_actions.reset_high_memory_stream
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.85
  - name: envoy.overload_actions.stop_accepting_requests
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.9
  loadshed_points:
  - name: envoy.load_shed_points.http1_server_abort_dispatch
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 1
  buffer_factory_config:
    minimum_account_to_track_power_of_two: 16
