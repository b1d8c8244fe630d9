domain: llm
tables:
  keys: {secret: true, fields: {team: string, daily_tokens: int}}
let:
  key: keys[bearer]
limits:
  - route: POST /v1/chat/completions
    first:
      - {name: unknown-key, when: "!has(key.team)", deny: true, refuse: unknown}
      - per: key.team
        limits:
          - name: tokens
            allow: key.daily_tokens / day
            # An estimate is held until the response ends. A client that hangs up does not get it back.
            cost: 4000
            refund: response.status >= 400 || response.headers['x-total-tokens'] != ''
            charge: "response.headers['x-total-tokens'] == '' ? 0 : int(response.headers['x-total-tokens'])"
            refuse: budget
          # Tokens are known only afterwards, so this bounds how far a team can overrun.
          - {name: at-once, concurrent: 4}
refusals:
  unknown: {status: 401, json: {error: {type: invalid_api_key}}}
  budget: {json: {error: {type: insufficient_quota, message: Today's tokens are spent.}}}
