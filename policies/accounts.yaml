# yaml-language-server: $schema=../docs/policy.schema.json
# Account tiers in fixed minutes, caps per address, and escalation for those who keep pushing.
#
# Where the published page is silent, this policy chooses:
#   - The credential is the first known one of Authorization: Bearer and X-API-Key. An account's per_minute may be lower
#     than its tier's.
#   - The limit in front of the API is a bucket of 50.
#   - The anonymous groups are /prices, /address and /auth, each with all below it, invoice status, and everything else.
#   - X-RateLimit-Limit, -Remaining and -Reset give the minute's budget on admitted requests and on that budget's
#     refusals.
#   - A 4xx or 5xx cancels a withdrawal's cooldown, and frees an invoice's slot. An invoice expires after 30 minutes,
#     unless the application releases it by its x-invoice-id.
#   - A minute counts as over the limit once a request in it is refused. While the limit is halved, three more such
#     minutes block the account. Paid accounts, and limits of 1000 or more, never escalate.
#   - An unknown credential is no credential, and IPv6 counts per /64.
domain: accounts
paths: {prefix: /api/v1, format_suffix: false, final_newline: text}
whole_token: true

tables:
  credentials: {secret: true, fields: {account: string}}
  accounts:
    fields: {purchased: bool, subscribed: bool, balance_trx: double, per_minute: int}

let:
  key: credentials[bearer].or(credentials[headers['x-api-key']])
  signed_in: has(key.account)
  account: accounts[key.account]
  paid: account.purchased || account.subscribed || account.balance_trx >= 10
  allowance: "account.?per_minute.orValue(paid ? 1000 : 300)"
  escalates: signed_in && !paid && allowance < 1000

headers: []

limits:
  - name: edge
    title: In front of the API
    rank: 1
    per: ip
    bucket: {rate: 50/second, burst: 50}
    spend: if-room
    refuse: edge

  - name: blocked
    title: Blocked accounts
    rank: 2
    when: escalates
    per: key.account
    penalty: 30m
    refuse: blocked

  - title: The budget for each minute
    note: All of an account's keys share one budget. Without a key, each group of routes has its own.
    rank: 3
    except: /webhooks/**
    per: ip
    headers: x-ratelimit
    refuse: account
    first:
      - name: account
        when: signed_in
        per: key.account
        allow: allowance / minute
        escalate:
          when: escalates
          steps:
            - {after: 3, allow: allowance / 2, for: 10m}
            - {after: 3, start: blocked}
      - {name: invoice-status, route: "GET /invoices/{id}", allow: 180/minute}
      - {name: prices, route: /prices/**, allow: 60/minute}
      - {name: addresses, route: /address/**, allow: 60/minute}
      - {name: authentication, route: /auth/**, allow: 60/minute}
      - {name: anonymous, allow: 60/minute}

  - title: Endpoints with a limit of their own
    rank: 4
    per: ip
    refuse: endpoint
    limits:
      - {name: invoices, route: POST /invoices, allow: 10/minute}
      - {name: energy-buy, route: POST /energy/buy, allow: 1000/minute}
      - {name: energy-activate, route: POST /energy/activate, allow: 1000/minute}
      - {name: bandwidth-buy, route: [POST /bandwidth/buy, POST /bandwidth/rentals], allow: 1000/minute}
      - when: signed_in
        per: key.account
        limits:
          - {name: energy-auto-refill, route: POST /energy/auto-refill, allow: 10/minute}
          - {name: bandwidth-auto-refill, route: POST /bandwidth/auto-refill, allow: 10/minute}
          - name: withdrawal
            route: POST /account/withdrawal
            cooldown: "headers['idempotency-key'] != '' ? 5 : 60"
            restart: response.status < 300
            refund: response.status >= 400
            refuse: cooldown

  - title: Unpaid invoices
    note: Waiting does not lift these caps. Pay an invoice, or let it expire.
    route: POST /invoices
    timeout: 30m
    refund: response.status >= 400
    refuse: pending
    limits:
      - name: pending-per-ip
        rank: 5
        per: ip
        open: 3
        release: response.headers['x-invoice-id']
      - name: pending-per-account
        rank: 6
        when: signed_in
        per: key.account
        open: 5
        release: response.headers['x-invoice-id']

refusals:
  edge:
    status: 503
    retry_after: false
    limit_headers: false
    html: |
      <!doctype html>
      <html lang="en"><title>503 Service Unavailable</title>
      <h1>Service Unavailable</h1><p>Too many requests are coming from your address.</p></html>
  account:
    json: &exceeded
      error: {code: RATE_LIMIT_EXCEEDED, message: Too many requests. Please try again later.}
  blocked:
    limit_headers: false
    json: *exceeded
  endpoint: &bare
    retry_after: false
    limit_headers: false
    json: {detail: *exceeded}
  cooldown:
    <<: *bare
    json: {detail: "Rate limit: try again in ${wait.seconds}s"}
  pending:
    <<: *bare
    json: {detail: "Too many pending invoices (max ${limit.allow})"}

page:
  intro: >-
    The credential is the first known one of `Authorization: Bearer KEY` and `X-API-Key: KEY`.
    Minutes follow the clock, and IPv6 counts per /64.
  advice: >-
    Wait as long as `Retry-After` says. Where there is none, back off from one second, doubling each time.
    Read the body first: too many pending invoices is not mended by trying again.
  tiers:
    - {name: "Has bought or subscribed, or holds 10 TRX", assume: {key.account: anyone, paid: true}}
    - {name: Any other account, assume: {key.account: anyone, paid: false}}
  words:
    signed_in: with a key
    escalates: for an account that is not paid and is allowed under 1000 a minute
    allowance / 2: halved
    "headers['idempotency-key'] != '' ? 5 : 60": 5 seconds with an `Idempotency-Key`, and 60 without
    response.status < 300: it succeeds
    response.status >= 400: it gets a 4xx or a 5xx
