# The policy that was in force when these logs were written.
domain: shop
hosts: [api.example.com]
limits:
  - {name: per-ip, per: ip, allow: 25/hour, window: first-use}
  - {name: search, route: GET /search, per: ip, allow: 5/hour, window: first-use}
  - {name: orders-per-key, route: POST /orders, per: bearer, allow: 100/hour, window: first-use, refund: response.status >= 500}
