domain: saas
tables:
  keys: {secret: true, fields: {customer: string}}
  customers: {fields: {plan: string, billing_day: int}}
  plans: {fields: {per_second: int, per_month: int}}
let:
  key: keys[bearer]
  customer: customers[key.customer]
  plan: plans[customer.plan]
limits:
  - first:
      - when: has(key.customer)
        per: key.customer
        limits:
          - {name: burst, allow: plan.per_second / second}
          - name: month
            allow: plan.per_month / month
            renews: customer.billing_day
            refund: response.status >= 500
            refuse: quota
      - {name: strangers, per: ip, allow: 10/minute}
refusals:
  quota:
    status: 402
    json: {error: quota_exceeded, plan: "${customer.plan}", retry_after: "${wait.seconds}"}
