policy: shop.yaml
start: tomorrow
directory:
  key: {}
  keys: {a: {per_minut: 2}, b: {per_minute: many}}
tests:
  - name: expects nothing
    steps: [{send: GET /}]
  - name: expects nothing
    directory: rows.json
    steps:
      - expect: allowed
      - {send: /items, expect: 200}
      - {send: GET /, from: nowhere, expect: alowed}
      - {send: GET /, expect: {}}
      - {send: GET /, expect: {refused_by: per-kye, remaining: {bytes: lots}, contains: "", stats: 429}}
      - {send: "GET http://other.test/", identity: {usr: a}}
      - {send: GET /, attributes: {a: 1}, response: {status: 42}}
      - {event: fram}
      - {event: frame, from: 10.0.0.1}
      - wait: 60
      - {wait: 1s, expect: allowed}
      - release: inv-1
  - name: too long
    steps: {times: 2000, steps: {times: 2000, send: GET /, expect: allowed}}
  - name: lookalikes
    steps: {send: GET /café, headers: {a: b c}, expect: allowed}
