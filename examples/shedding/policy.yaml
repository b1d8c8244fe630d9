domain: shedding
paths: {ignore_case: true, format_suffix: true} # So /Reports.csv is shed too.
routes:
  critical: POST /checkout
  background: [/reports/**, /exports/**]
limits:
  - timeout: 1m
    refuse: busy
    headers: []
    limits:
      - {name: everything, concurrent: 100}
      - {name: ordinary, except: critical, concurrent: 80}
      - {name: background, route: background, concurrent: 20}
refusals:
  busy: {status: 503, json: {error: overloaded}}
