# Timelines for plans.yaml. Run them with: turnike test policies
directory:
  credentials:
    key-1: {organization: acme, key: one}
    key-2: {organization: acme, key: two}
    oauth: {organization: acme}
  organizations:
    acme: {plan: business}
  plans:
    business: {class: business, rate: 20, burst: 100, minute: 1200, day: 200000, concurrent_answers: 2}
    trial: {day: 25, month: 40, questions: 2}
send: GET /v1/documents
headers: {authorization: Bearer key-1}

tests:
  - name: each key has a burst, and then a rate
    steps:
      - expect:
          headers:
            ratelimit-policy: '"key";q=100;w=5, "minute";q=1200;w=60, "day";q=200000;w=86400'
            ratelimit: '"key";r=99;t=1, "minute";r=1199;t=60, "day";r=199999;t=86400'
      - {times: 99, expect: allowed}
      - expect: {refused_by: key, headers: {retry-after: 1}, remaining: {minute: 1100}}
      - {headers: {authorization: Bearer key-2}, expect: {remaining: {key: 99, minute: 1099}}}
      - wait: 50ms
      - {times: 200, every: 50ms, expect: allowed}

  - name: quotas follow the calendar
    start: 2028-02-28T23:00:00Z
    directory: {organizations: {acme: {plan: trial}}}
    steps:
      - {times: 25, expect: allowed}
      - expect:
          json: {error: {code: api.quota_exceeded, details: {quota: day, limit: 25, reset_at: "2028-02-29T00:00:00Z", retry_after: 3600}}}
      - until: 2028-02-29
      - {times: 15, expect: allowed}
      - expect: {refused_by: month}
      - until: 2028-03-01
      - expect: allowed

  - name: an upgrade takes effect at once, and keeps the count
    directory: {organizations: {acme: {plan: trial}}}
    steps:
      - {times: 25, expect: allowed}
      - expect: {refused_by: day}
      - directory: {organizations: {acme: {plan: business}}}
      - expect: {remaining: {day: 199974}}

  - name: the API's own 429 is not counted
    steps:
      - {times: 5, response: {status: 429}}
      - expect: {remaining: {minute: 1199}}

  - name: two answers at once
    send: POST /v1/chat
    response: {after: 20s}
    steps:
      - {times: 2, expect: allowed}
      - expect: {json: {error: {code: limits.concurrent_answers}}, headers: {retry-after: 1}}
      - wait: 20s
      - expect: allowed

  - name: the API learns the key's rate
    steps:
      - send: GET /v1/me
        expect: {upstream: {x-ratelimit-class: business, x-ratelimit-rate: 20, x-ratelimit-burst: 100}}
