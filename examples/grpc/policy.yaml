domain: orders
paths: {ignore_case: false, format_suffix: false} # A gRPC server takes only the exact path.
tables:
  keys: {secret: true, fields: {customer: string}}
limits:
  - per: keys[bearer].customer
    limits:
      - name: calls
        route: POST /shop.Orders/*
        allow: 100/minute
        refund: response.grpc_status in [13, 14] # INTERNAL, UNAVAILABLE
      - {name: streams, route: POST /shop.Orders/Watch, concurrent: 2, timeout: 1h}
