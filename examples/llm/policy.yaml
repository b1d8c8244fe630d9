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
            charge: int(response.headers['x-total-tokens'])
            refuse: budget
          # Tokens are known only afterwards, so this bounds how far a team can overrun.
          - {name: at-once, concurrent: 4}
refusals:
  unknown: {status: 401, json: {error: {type: invalid_api_key}}}
  budget: {json: {error: {type: insufficient_quota, message: Today's tokens are spent.}}}
