domain: logins
bodies: {routes: POST /login}
limits:
  - route: POST /login
    window: first-use
    charge: response.status == 401
    reserve: 1 # Until the answer is known.
    headers: []
    limits:
      - {name: per-address, per: ip, allow: 5/15m}
      - {name: per-account, per: body.email.text().trim().lowerAscii(), allow: 20/hour}
