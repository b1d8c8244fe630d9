# The policy of format-1.jsonl, which has every kind of line that version 1 of the format has.
domain: shop
tables:
  keys: {secret: true, fields: {account: string}}
identity:
  tenant: {claim: tenant}
bodies: {routes: POST /orders}
events:
  import: {attributes: {token: string, rows: json}}
limits:
  - {name: open, route: POST /orders, per: "keys[bearer].account", open: 1, timeout: 1h, refund: response.status >= 500, release: "response.headers.location.substring(8)"}
  - {name: items, route: POST /orders, per: ip, cost: body.items.count(), allow: 100/hour, charge: "int(response.headers['x-cost'])"}
  - {name: signed, route: GET /files/**, per: query.sig, allow: 5/hour}
  - {name: tenant, route: POST /orders, per: identity.tenant, allow: 50/hour}
  - {name: rows, event: import, per: attributes.token, cost: attributes.rows.items.bytes(), allow: 10/hour}
  - {name: user, descriptor: [user], allow: 10/hour}
