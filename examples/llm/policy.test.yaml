directory: directory.yaml
send: POST /v1/chat/completions
headers: {authorization: Bearer search-key}

tests:
  - name: tokens are charged when the answer ends
    steps:
      - {times: 2, response: {headers: {x-total-tokens: 60000}}, expect: allowed}
      - expect: {json: {error: {type: insufficient_quota}}}
      - wait: 1d
      - expect: allowed

  - name: four answers at once
    response: {after: 30s, headers: {x-total-tokens: 100}}
    steps:
      - {times: 4, expect: allowed}
      - expect: {refused_by: at-once}

  - name: an unknown key is turned away
    steps:
      - {headers: {authorization: Bearer guess}, expect: 401}
