domain: shop
limits:
  - {name: per-ip, per: ip, allow: 60/minute}
