domain: api
paths: {ignore_case: true, format_suffix: true} # So /Exports.csv is paused too.
tables:
  keys: {secret: true, fields: {customer: string}}
  switches: {fields: {reason: string}}
limits:
  - name: minute
    per: keys[bearer].customer
    allow: "(has(switches['slow'].id) ? 60 : 600) / minute"
  - {name: no-exports, route: /exports/**, when: "has(switches['no-exports'].id)", deny: true, refuse: paused}
refusals:
  paused: {status: 503, json: {error: paused, reason: "${switches['no-exports'].reason}"}}
