# yaml-language-server: $schema=../docs/policy.schema.json
# A bot platform: classes of routes, ceilings that all bots share, a budget for fan-out, and bans.
#
# Where the published page is silent, this policy chooses:
#   - The page lists no routes, so these are the policy's own. Any other request counts as one catch-all read or write,
#     for each channel or guild.
#   - Windows open at first use, except the shared writes and the fan-out budgets, which follow the clock.
#   - A slot of the shared concurrency times out after 60 s.
#   - A new command is given back unless the upstream answers 201, and an avatar change on 401, 403 or 404.
#   - If a body is not a JSON object, all its bytes count as fan-out. A channel that the directory does not know has one
#     member.
#   - Envoy does not read multipart bodies: for those the application sends the fanout event.
#   - Bytes that exceed a whole limit get a 413 with no Retry-After, and so does a JSON message over 512 KiB.
#   - An unknown credential is no credential, and IPv6 counts per /64.
domain: bots
paths: {prefix: /api/v1, format_suffix: false, final_newline: text}
whole_token: true
json_content_type: application/json; charset=utf-8
outage: pass  # While the store is down, requests pass with no rate-limit headers.

tables:
  credentials: {secret: true, fields: {bot: string, owner: string, account: string}}
  guilds: {fields: {members: int}}
  channels: {fields: {guild: string, dm: bool, members: int, rate_limit_per_user: int, managers: list}}
  interactions: {secret: true, fields: {bot: string, owner: string, channel: string, user: string, ephemeral: bool}}
  webhooks: {secret: true, fields: {owner: string, channel: string}}

routes:
  send: POST /channels/{channel}/messages
  edit: PATCH /channels/{channel}/messages/{message}
  typing: POST /channels/{channel}/typing
  pin: PUT /channels/{channel}/pins/{message}
  unpin: DELETE /channels/{channel}/pins/{message}
  react: PUT /channels/{channel}/messages/{message}/reactions/{emoji}/@me
  callback: POST /interactions/{id}/{token}/callback
  followup: POST /interactions/{id}/{token}/followups
  edit_original: PATCH /interactions/{id}/{token}/messages/@original
  interaction: [callback, followup, edit_original, "DELETE /interactions/{id}/{token}/messages/@original"]
  webhook: POST /webhooks/{id}/{token}
  message: [send, edit, callback, followup, edit_original]
  # These give an unlisted route its channel or guild.
  in_channel: /channels/{channel}/**
  in_guild: /guilds/{guild}/**

bodies:
  routes: [message, webhook]
  multipart: [message, webhook] # The application sends the fanout event for these.
  repeated_keys: last
  max: 512KiB
  rank: 2

events:
  gateway.identify: {attributes: {application: string}}
  gateway.frame: {attributes: {connection: string}}
  gateway.presence: {attributes: {session: string}}
  gateway.members: {attributes: {session: string, bot: string, guild: string, full: bool}, optional: full}
  interaction.reply: {attributes: {token: string, body: json}, as: callback, refuse: busy}
  fanout: {attributes: {owner: string, channel: string, bytes: int}}

let:
  # Who is asking, and where.
  key: "credentials[auth.scheme == 'bot' ? auth.token : '']"
  person: credentials[bearer]
  interaction: "interactions[routes.interaction ? params.token : '']"
  webhook: webhooks[params.token]
  bot: "routes.webhook ? '' : interaction.?bot.orValue(key.bot)"
  owner: >-
    event == 'fanout' ? attributes.owner : routes.webhook ? webhook.?owner.orValue(webhook.id)
    : has(interaction.bot) ? interaction.?owner.orValue(bot) : key.?owner.orValue(bot)
  channel_id: "event == 'fanout' ? attributes.channel : routes.webhook ? webhook.channel : interaction.?channel.orValue(params.channel)"
  channel: channels[channel_id]
  guild: channel.?guild.orValue('channel:' + channel_id)
  members: guilds[channel.guild].?members.orValue(channel.?members.orValue(1))

  # What the request puts in the channel.
  has_files: routes.message && content_type == 'multipart/form-data'
  sent: body.ifValid()
  message: "routes.callback ? sent.data : sent"
  reply_type: "sent.type.kind() == 'number' ? sent.type.number() : 0.0"
  flags: "message.flags.kind() == 'number' && message.flags.number() == double(message.flags.integer()) ? message.flags.integer() : 0"
  flagged_ephemeral: (routes.followup || routes.callback && reply_type in [4.0, 5.0]) && (flags % 128 + 128) % 128 >= 64
  ephemeral_edit: interaction.ephemeral && (routes.edit_original || routes.callback && reply_type == 7.0)
  ephemeral: flagged_ephemeral || ephemeral_edit
  silent_callback: >-
    routes.callback && (ephemeral || sent.type.kind() == 'number' && !(reply_type in [4.0, 5.0, 7.0]))
  rich_bytes: >-
    event == 'fanout' ? attributes.bytes
    : ephemeral || silent_callback ? 0
    : body.kind() != 'object' ? body.bytes()
    : (message.embeds.blank() ? 0 : message.embeds.bytes()) + (message.components.blank() ? 0 : message.components.bytes())
  fanout: min(rich_bytes, 21000001) * members

headers: []
header_sets:
  class:
    x-ratelimit-limit: ${limit.allow}
    x-ratelimit-remaining: ${limit.remaining}
    x-ratelimit-reset: ${fixed(limit.reset_unix, 3)}
    x-ratelimit-reset-after: ${fixed(limit.reset_after, 3)}
    x-ratelimit-bucket: ${digest(limit.name + ' ' + route)}

limits:
  - name: invalid_requests
    title: Invalid requests
    note: An address that reaches this is banned for the rest of the window.
    rank: 1
    when: auth.scheme == 'bot'
    per: ip
    allow: 10000/10m
    window: first-use
    charge: response.status in [401, 403] || response.status == 429 && response.headers['x-ratelimit-scope'] != 'shared'
    reserve: 0 # A request counts only once it has failed.
    spend: if-room # Our own refusals count too.
    refuse: banned

  - title: What can never pass
    rank: 2
    limits:
      - name: fanout_too_large
        route: [message, webhook]
        event: fanout
        when: owner != '' && fanout > 21000000
        deny: true
        refuse: fanout_too_large
      - name: payload_too_large
        route: message
        when: bot != '' && (has_files && 'content-length' in headers && content_length > 1073741824 || ephemeral && body.bytes() > 262144)
        deny: true
        refuse: payload_too_large

  - rank: 3
    window: first-use
    refuse: limited
    with: {code: rate_limited}
    limits:
      - name: oauth_read
        title: OAuth
        route: [GET /oauth2/@me, GET /oauth2/@me/guilds]
        when: has(person.account)
        per: [person, route]
        allow: 30/5s
        headers: class
        with: {scope: bot}

      - when: bot != ''
        per: bot
        with: {scope: bot}
        limits:
          - title: Classes of routes
            per: [bot, route, params.channel, params.guild]
            headers: class
            first:
              - {name: message, route: send, allow: 5/5s}
              - {name: bulk, route: "POST /channels/{channel}/messages/bulk-delete", allow: 1/1s}
              - name: reaction
                allow: 4/1s
                route:
                  - PUT|DELETE /channels/{channel}/messages/{message}/reactions/{emoji}/@me
                  - DELETE /channels/{channel}/messages/{message}/reactions
              - {name: interaction, route: interaction, allow: 50/1s}
              - name: command
                allow: 5/20s
                route:
                  - POST /applications/{app}/commands
                  - PATCH|DELETE /applications/{app}/commands/{command}
                  - POST /applications/{app}/guilds/{guild}/commands
                  - PATCH|DELETE /applications/{app}/guilds/{guild}/commands/{command}
              - name: write
                allow: 10/10s
                route:
                  - PATCH|DELETE /channels/{channel}/messages/{message}
                  - POST /channels/{channel}/typing
                  - PUT|DELETE /channels/{channel}/pins/{message}
                  - PATCH /channels/{channel}
                  - POST /guilds/{guild}/channels
              - name: read
                allow: 30/5s
                route:
                  - GET /channels/{channel}
                  - GET /channels/{channel}/messages
                  - GET /guilds/{guild}
                  - GET /guilds/{guild}/members
                  - GET /users/@me
                  - GET /gateway/bot
              - {name: other_read, when: "method in ['GET', 'HEAD']", allow: 30/5s}
              - {name: other_write, allow: 10/10s}

          - {name: global, title: The global limit, allow: 50/1s, refuse: global, with: {scope: global}}

          - title: Ceilings for all bots together
            note: These refusals are not your bot's fault, and do not count as invalid requests.
            per: []
            with: {scope: shared}
            limits:
              - name: shared_writes
                when: "!(method in ['GET', 'HEAD']) && !silent_callback"
                allow: 70/second
                window: clock
              - {name: shared_concurrency, concurrent: 8, timeout: 60s}

          - {name: dm_send, title: Direct messages, route: [send, react, pin, typing], when: channel.dm, allow: 30/10s}

          - name: new_commands
            title: New commands
            route: ["POST /applications/{app}/commands", "POST /applications/{app}/guilds/{guild}/commands"]
            per: [bot, params.guild]
            allow: 200/24h
            refund: response.status != 201

          - name: ephemeral_edits
            title: Ephemeral edits
            route: [callback, edit_original]
            when: ephemeral_edit
            per: interaction
            allow: 5/5s

      - title: Fan-out
        note: A message costs the bytes of its embeds and components, times the members who get it. Ephemeral messages are free.
        route: [message, webhook]
        event: fanout
        when: owner != '' && fanout > 0
        cost: fanout
        window: clock
        with: {scope: shared}
        limits:
          - {name: fanout_share, when: fanout <= 175000, per: owner, allow: 175000/second, with: {scope: bot}}
          - when: fanout > 175000
            limits:
              - {name: fanout_owner_rest, per: owner, cooldown: double(4 * fanout) / 630000.0, with: {scope: bot}}
              - {name: fanout_guild_rest, per: guild, cooldown: double(4 * fanout) / 630000.0}
          - name: fanout_pool
            allow: 630000/second
            borrow: true
            otherwise:
              when: fanout <= 17500
              limits:
                - {name: fanout_reserve, allow: 70000/second}
                - {name: fanout_reserve_part, per: owner, allow: 17500/second}

      - title: Extra limits
        note: Their refusals name no scope.
        when: bot != ''
        per: [bot, params.channel]
        limits:
          - {name: send, route: send, allow: 5/5s}
          - {name: edit, route: edit, allow: 5/5s}
          - {name: typing, route: typing, allow: 5/5s}
          - {name: files, route: message, when: has_files, per: bot, allow: 20/60s}
          - {name: pins, route: [pin, unpin], allow: 10/60s}
          - {name: reactions, route: react, allow: 20/5s}
          - route: message
            when: has_files && headers['content-length'] != '0'
            per: bot
            cost: content_length
            charge: "cost == 0 ? response.bytes_received : 0" # With no length, the bytes are counted at the end.
            with: {code: upload_quota}
            limits:
              - {name: upload_hour, allow: 1GiB/1h}
              - {name: upload_day, allow: 3GiB/24h}
          - name: slowmode
            route: send
            when: channel.rate_limit_per_user > 0 && !(bot in channel.managers)
            cooldown: channel.rate_limit_per_user
            with: {code: slowmode}
          - name: ephemeral_bytes
            route: interaction
            when: ephemeral && !has_files
            per: interaction.?user
            cost: body.bytes()
            allow: 262144/5s

      - title: The developer portal
        when: has(person.account)
        limits:
          - name: portal_applications
            route: [POST /applications, "POST /applications/{app}/bot/token"]
            per: person.account
            allow: 5/10m
          - name: portal_avatar
            route: PUT|DELETE /applications/{app}/bot/avatar
            per: params.app
            allow: 5/10m
            refund: response.status in [401, 403, 404] # A stranger cannot use it up.

      - title: The gateway
        limits:
          - event: gateway.identify
            per: attributes.application
            limits:
              - {name: identify, allow: 1/5s, refuse: close_4008}
              - {name: identify_daily, allow: 1000/24h, refuse: close_4016}
          - {name: frames, event: gateway.frame, per: attributes.connection, allow: 120/60s, refuse: close_4008}
          - {name: presence, event: gateway.presence, per: attributes.session, allow: 5/60s, refuse: dropped}
          - event: gateway.members
            per: attributes.session
            refuse: dropped
            limits:
              - {name: member_requests, allow: 10/60s}
              - {name: member_requests_at_once, concurrent: 1, timeout: 60s}
              - {name: full_member_lists, when: attributes.full, per: [attributes.bot, attributes.guild], allow: 1/30s}

refusals:
  limited: &limited
    headers: {x-ratelimit-scope: "${with.scope}"}
    json: {code: "${with.code}", message: You are being rate limited., retry_after: "${wait.exact}"}
  global: {<<: *limited, limit_headers: false}
  banned:
    status: 403
    limit_headers: false
    json: {code: temporarily_banned, message: Too many invalid requests. Try again later., retry_after: "${wait.exact}"}
  fanout_too_large:
    status: 400
    json:
      code: fanout_too_large
      message: The embeds and components are too large for this channel.
      max_bytes: ${21000000 / members}
  close_4008: {json: {close: 4008, retry_after: "${wait.exact}"}}
  close_4016: {json: {close: 4016, retry_after: "${wait.exact}"}}
  dropped: {json: {code: RATE_LIMITED, retry_after: "${wait.exact}"}}
  busy: {json: {code: interaction_busy, retry_after: "${wait.exact}"}}

page:
  advice: >-
    After a 429, wait for `retry_after` seconds. If its scope is `shared`, slow all your writes down.
    Do not repeat a request that got a 401 or a 403.
  words:
    bot != '': ""
    auth.scheme == 'bot': requests with the `Bot` scheme, known token or not
    has(person.account): with a `Bearer` token
    method in ['GET', 'HEAD']: "`GET` and `HEAD`"
    "!(method in ['GET', 'HEAD']) && !silent_callback": every write but a callback that puts no message in the channel
    channel.dm: in direct messages
    ephemeral_edit: edits of an ephemeral message
    ephemeral && !has_files: ephemeral JSON messages
    has_files: with files
    has_files && headers['content-length'] != '0': with files
    channel.rate_limit_per_user > 0 && !(bot in channel.managers): in slow mode, unless the bot manages the channel or its messages
    owner != '' && fanout > 0: ""
    owner != '' && fanout > 21000000: a fan-out cost above 21000000
    bot != '' && (has_files && 'content-length' in headers && content_length > 1073741824 || ephemeral && body.bytes() > 262144): files above 1 GiB, or an ephemeral message above 262144 bytes
    fanout <= 17500: a cost of up to 17500
    fanout <= 175000: a cost of up to 175000
    fanout > 175000: a cost above 175000
    attributes.full: for a whole member list
    person: token
    params.app: application
    fanout: its fan-out
    content_length: its `Content-Length`
    body.bytes(): the bytes of its body
    double(4 * fanout) / 630000.0: four times as long as the pool needs for its cost
    channel.rate_limit_per_user: the channel's `rate_limit_per_user` seconds
    response.status != 201: it does not create a command
    response.status in [401, 403, 404]: it gets a 401, a 403 or a 404
    response.status in [401, 403] || response.status == 429 && response.headers['x-ratelimit-scope'] != 'shared': 1 for a 401, a 403, or a 429 whose scope is not `shared`
