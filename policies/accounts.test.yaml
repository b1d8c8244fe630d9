# Timelines for accounts.yaml. Run them with: turnike test policies
directory:
  credentials:
    free-key: {account: free}
    free-key-2: {account: free}
    paid-key: {account: paid}
    small-key: {account: small}
  accounts:
    free: {balance_trx: 9.99}
    paid: {balance_trx: 10}
    small: {per_minute: 4}
send: GET /api/v1/orders

tests:
  - name: an account's keys share 300 a minute
    headers: {x-api-key: free-key}
    steps:
      - {times: 300, every: 100ms, expect: allowed}
      - headers: {x-api-key: free-key-2}
        expect:
          refused_by: account
          status: 429
          headers: {retry-after: 30}
          json: {error: {code: RATE_LIMIT_EXCEEDED}}
      - {send: GET /api/v1/webhooks/7, expect: allowed}
      - wait: 30s
      - expect: {remaining: {account: 299}}

  - name: a balance of 10 is the paid tier
    headers: {authorization: Bearer paid-key}
    steps:
      - {times: 1000, every: 20ms, expect: allowed}
      - expect: {refused_by: account, headers: {x-ratelimit-limit: 1000}}

  - name: made-up keys share the address's budget, which each group of routes has for itself
    steps:
      - {times: 60, every: 100ms, headers: {x-api-key: guess-$n}, expect: allowed}
      - expect: {refused_by: anonymous}
      - {send: GET /api/v1/prices, expect: allowed}
      - {from: 198.51.100.7, expect: allowed}

  - name: a burst meets the edge
    headers: {x-api-key: paid-key}
    steps:
      - {times: 50, expect: allowed}
      - expect: {status: 503, contains: <h1>Service Unavailable</h1>, headers: {retry-after: ""}}

  - name: three minutes over the limit halve it, and three more block the account
    headers: {x-api-key: small-key}
    steps:
      - times: 3
        every: 1m
        steps:
          - {times: 4, expect: allowed}
          - expect: {refused_by: account}
      - times: 2
        every: 1m
        steps:
          - {times: 2, expect: allowed}
          - expect: {refused_by: account}
      - {times: 2, expect: allowed}
      - expect: {refused_by: blocked, headers: {retry-after: 1800}}
      - wait: 30m
      - {times: 4, expect: allowed}

  - name: a withdrawal starts a cooldown unless it fails
    send: POST /api/v1/account/withdrawal
    headers: {x-api-key: free-key}
    steps:
      - {response: {status: 422}, expect: allowed}
      - expect: allowed
      - wait: 18s
      - expect: {json: {detail: "Rate limit: try again in 42s"}}
      - wait: 42s
      - {times: 2, every: 5s, headers: {idempotency-key: w-$n}, expect: allowed}

  - name: paying an invoice makes room for another
    send: POST /api/v1/invoices
    response: {status: 201, headers: {x-invoice-id: inv-$n}}
    steps:
      - {times: 3, expect: allowed}
      - wait: 10m
      - expect: {json: {detail: Too many pending invoices (max 3)}, headers: {retry-after: ""}}
      - release: inv-2
      - expect: allowed
