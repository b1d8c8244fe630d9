# Timelines for bots.yaml. Run them with: turnike test policies
directory:
  credentials:
    token-1: {bot: greeter, owner: alice}
    token-2: {bot: moderator, owner: bob}
  guilds:
    world: {members: 500000}
  channels:
    news: {guild: world}
    slow: {rate_limit_per_user: 30, managers: [moderator]}
headers: {authorization: Bot token-1}

tests:
  - name: five messages in five seconds, for each channel
    send: POST /api/v1/channels/1/messages
    body: {content: hello}
    steps:
      - {times: 5, every: 750ms, expect: allowed}
      - expect:
          status: 429
          headers: {retry-after: 2, x-ratelimit-scope: bot, x-ratelimit-remaining: 0, x-ratelimit-reset-after: 1.250}
          json: {code: rate_limited, retry_after: 1.25}
      - {send: POST /api/v1/channels/2/messages, expect: allowed}
      - wait: 1250ms
      - expect: allowed

  - name: fifty a second over all routes
    send: GET /api/v1/guilds/$n
    steps:
      - {times: 50, expect: allowed}
      - expect: {refused_by: global, headers: {x-ratelimit-scope: global, x-ratelimit-bucket: ""}}

  - name: all bots share seventy writes a second
    send: POST /api/v1/channels/$n/typing
    steps:
      - {times: 40, expect: allowed}
      - headers: {authorization: Bot token-2}
        steps:
          - {times: 30, expect: allowed}
          - expect: {refused_by: shared_writes, headers: {x-ratelimit-scope: shared}}
          - {send: GET /api/v1/users/@me, expect: allowed}

  - name: all bots share eight requests at once
    send: GET /api/v1/users/@me
    steps:
      - {times: 8, response: {after: 2s}, expect: allowed}
      - {headers: {authorization: Bot token-2}, expect: {refused_by: shared_concurrency}}
      - wait: 2s
      - expect: allowed

  - name: slow mode spares those who manage the channel
    send: POST /api/v1/channels/slow/messages
    body: {content: hello}
    steps:
      - expect: allowed
      - expect: {json: {code: slowmode, retry_after: 30}}
      - {times: 2, headers: {authorization: Bot token-2}, expect: allowed}

  - name: embeds cost their bytes times the members
    steps:
      - send: POST /api/v1/channels/news/messages
        body: {embeds: [{title: More than forty-two bytes of an embed}]}
        expect: {status: 400, json: {code: fanout_too_large, max_bytes: 42}}

  - name: ten thousand invalid requests ban the address
    send: GET /api/v1/users/@me
    steps:
      - {times: 10000, headers: {authorization: Bot revoked}, response: {status: 401}, expect: allowed}
      - expect: {status: 403, json: {code: temporarily_banned, retry_after: 600}}
      - {from: 198.51.100.7, expect: allowed}

  - name: one identify in five seconds, and a thousand a day
    event: gateway.identify
    attributes: {application: app}
    steps:
      - expect: allowed
      - expect: {json: {close: 4008}}
      - wait: 5s
      - {times: 999, every: 5s, expect: allowed}
      - expect: {json: {close: 4016}}
