apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata:
  name: turnike-from-default
  namespace: turnike
spec:
  from:
  - group: gateway.envoyproxy.io
    kind: EnvoyExtensionPolicy
    namespace: default
  to:
  - group: ""
    kind: Service
    name: turnike
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: turnike-public
  namespace: default
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: public
  connection:
    bufferLimit: 262144
  http2:
    initialStreamWindowSize: 262144
  headers:
    earlyRequestHeaders:
      remove:
      - x-plan
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: turnike-public
  namespace: default
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: public
  extProc:
  - backendRefs:
    - group: ""
      kind: Service
      name: turnike
      namespace: turnike
      port: 8081
    messageTimeout: "1s"
    failOpen: true
    processingMode:
      allowModeOverride: true
      request:
        attributes:
        - source.address
        - request.protocol
        body: BufferedPartial
      response:
        attributes:
        - response.code_details
        - request.size
    backendSettings:
      circuitBreaker:
        maxConnections: 1073741824
        maxPendingRequests: 1073741824
        maxParallelRequests: 1073741824
        maxParallelRetries: 1073741824
      healthCheck:
        active:
          type: GRPC
          timeout: "2s"
          interval: "500ms"
          unhealthyThreshold: 2
          healthyThreshold: 1
        panicThreshold: 0
      http2:
        connectionKeepalive:
          interval: "6s"
          timeout: "5s"
      retry:
        numRetries: 3
        retryOn:
          triggers:
          - connect-failure
          - refused-stream
        perRetry:
          backOff:
            baseInterval: "1ms"
            maxInterval: "1s"
