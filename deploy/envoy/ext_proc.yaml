# Envoy's ext_proc filter, for a config of your own. It takes the gRPC metadata of ext_authz.yaml, and needs none.
#
# - The domain is x-turnike-domain, else the policy whose `hosts` fit the request most closely.
#   A request that fits none passes, and one that fits two alike gets 503.
# - Claims and metadata come from metadata_options.forwarding_namespaces. Claims are under the only key in
#   envoy.filters.http.jwt_authn, or else under `payload`.
# - If any part of the identity is a header, no part is read without x-turnike-identity: "true".
# - Envoy's buffer must be larger than the policy's bodies.max, and message_timeout longer than any `delay`.
filter:  # in http_filters
  name: envoy.filters.http.ext_proc
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
    grpc_service: {envoy_grpc: {cluster_name: limiter}}
    message_timeout: 1s
    failure_mode_allow: true   # Without it, a replica that dies cuts its responses.
    allow_mode_override: true  # Without it, Turnike sees no request's end.
    request_attributes: [source.address, request.protocol]
    response_attributes: [response.code_details, request.size]
    # Only for a policy that reads bodies. Turnike turns it off on other routes.
    processing_mode: {request_body_mode: BUFFERED_PARTIAL}
