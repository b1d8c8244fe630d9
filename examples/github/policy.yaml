domain: github
tables:
  tokens:
    secret: true
    fields: {kind: string, owner: string, enterprise: bool}
  installations: {fields: {repositories: int, users: int}}
routes:
  status: GET /rate_limit
  search: GET /search/**
  content:
    - POST /repos/{owner}/{repo}/issues
    - POST /repos/{owner}/{repo}/issues/{number}/comments
    - POST /repos/{owner}/{repo}/pulls
    - PUT /repos/{owner}/{repo}/contents/**
let:
  token: tokens[auth.token] # After `Bearer`, `token` or `Basic`.
  known: has(token.id)
  caller: "known ? token.kind + ':' + token.owner : ''"
  # A stranger counts by address, and everyone else from anywhere.
  stranger: "known ? address('') : ip"
  installation: installations[token.owner]
  by_size: >-
    5000 + 50 * (installation.repositories > 20 ? installation.repositories : 0)
    + 50 * (installation.users > 20 ? installation.users : 0)
  hourly: >-
    !known ? 60
    : token.enterprise ? 15000
    : token.kind == 'installation' ? min(by_size, 12500)
    : token.kind == 'actions' ? 1000
    : 5000

headers: []
limits:
  - per: [caller, stranger]
    window: first-use
    limits:
      # Primary limits. A request counts against one, which the headers name as its resource.
      - headers: github
        refuse: primary
        refund: known && response.status == 304
        first:
          - {name: code_search, route: GET /search/code, when: known, allow: 10/minute}
          - {name: search, route: search, allow: "(known ? 30 : 10) / minute"}
          - {name: core, allow: hourly / hour, cost: "routes.status ? 0 : 1"}

      # Secondary limits, of which no header tells.
      - rank: 2
        refuse: secondary
        limits:
          - {name: concurrency, concurrent: 100, timeout: 1m}
          - name: points
            # Each of these is one endpoint, and the last stands for all the others.
            route: [content, search, "/repos/{owner}/{repo}", "/users/{user}", /**]
            per: [caller, stranger, route]
            cost: "method in ['GET', 'HEAD', 'OPTIONS'] ? 1 : 5"
            allow: 900/minute
          - {name: cpu-ms, charge: response.duration, reserve: 1, allow: 90000/minute}
          - {name: content-minute, route: content, allow: 80/minute}
          - {name: content-hour, route: content, allow: 500/hour}

header_sets:
  github:
    x-ratelimit-limit: ${limit.allow}
    x-ratelimit-remaining: ${limit.remaining}
    x-ratelimit-used: ${limit.allow - limit.remaining}
    x-ratelimit-reset: ${ceil(limit.reset_unix)}
    x-ratelimit-resource: ${limit.name}
refusals:
  primary:
    status: 403
    retry_after: false
    json: {message: "The ${limit.name} rate limit is used up."}
  secondary:
    json: {message: You have run into a secondary rate limit. Wait before you try again.}
