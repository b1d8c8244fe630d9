# Add this to the values with which you install Istio:
#   meshConfig:
#     extensionProviders:
#     - name: turnike-shop-waypoint
#       envoyExtAuthzGrpc:
#         service: turnike.turnike.svc.cluster.local
#         port: 8081
#         timeout: "1s"
#         failOpen: false
#         statusOnError: "503"
#         includeRequestBodyInCheck:
#           maxRequestBytes: 262144
#           allowPartialMessage: true
#           packAsBytes: true
#     defaultConfig:
#       proxyStatsMatcher:
#         inclusionPrefixes:
#         - "cluster.outbound|8081||turnike.turnike.svc.cluster.local"
#         inclusionSuffixes:
#         - failure_mode_allowed
#         - ratelimit.error
#         - ext_authz.error
#         - streams_failed
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: turnike-waypoint
  namespace: shop
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: waypoint
  action: CUSTOM
  provider:
    name: turnike-shop-waypoint
  rules:
  - {}
