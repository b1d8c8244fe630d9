plans:
  free: {per_second: 5, per_month: 100}
  pro: {per_second: 100, per_month: 1000000}
customers:
  acme: {plan: free, billing_day: 31}
  globex: {plan: pro, billing_day: 12}
keys:
  acme-key-1: {customer: acme}
  acme-key-2: {customer: acme}
  globex-key: {customer: globex}
