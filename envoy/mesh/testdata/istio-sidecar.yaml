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
  name: turnike-api
  namespace: shop
  annotations:
    envoyfilter.istio.io/referenced-services: turnike.turnike.svc.cluster.local
spec:
  workloadSelector:
    labels:
      app.kubernetes.io/name: Api_1
      canary: ""
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: INSERT_FIRST
      value:
        name: turnike.peer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
        disabled: true
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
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
              value: "%FILTER_STATE(turnike.peer:PLAIN)%"
            - key: x-turnike-cluster
              value: "to:%UPSTREAM_CLUSTER%"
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
          allowed_headers:
            patterns:
            - exact: ":method"
            - exact: content-type
          encode_raw_headers: true
        disabled: true
  - applyTo: VIRTUAL_HOST
    match:
      context: SIDECAR_INBOUND
    patch:
      operation: MERGE
      value:
        typed_per_filter_config:
          turnike.decide:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
            check_settings:
              context_extensions:
                domain: shop
                turnike: "v1;address;headers=content-type"
          turnike.peer:
            "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
            on_request_headers:
            - object_key: turnike.peer
              factory_key: envoy.string
              format_string:
                text_format_source:
                  inline_string: "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"
