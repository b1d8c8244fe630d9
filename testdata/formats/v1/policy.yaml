# The policy under which the other files here were written. None of them is ever written again.
domain: shop
tables:
  keys: {secret: true, fields: {customer: string}}
let:
  customer: keys[bearer].customer
partition: customer
limits:
  - when: has(keys[bearer].customer)
    per: customer
    limits:
      - {name: month, allow: 100/month, refund: response.status >= 500}
      - {name: sliding, allow: 100/hour, window: sliding}
      - {name: day, per: [customer, bearer, ip], allow: 100/24h, window: first-use}
      - {name: burst, bucket: {rate: 1/hour, burst: 100}, refund: response.status >= 500}
      - {name: running, concurrent: 100}
      - {name: carts, open: 100, timeout: 1h, release: "response.headers['x-cart']", refund: response.status >= 500}
