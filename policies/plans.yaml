# yaml-language-server: $schema=../docs/policy.schema.json
# A burst rate for each key and calendar quotas for each organization, both from its plan.
#
# Where the published page is silent, this policy chooses:
#   - The credential is Authorization: Bearer. A request without a known one is not limited.
#   - Questions are counted for each organization and UTC day. An answer's slot times out after 10 minutes. Neither is
#     in the headers.
#   - A 429 from the upstream refunds the quotas and the question, but not the key's bucket.
#   - X-RateLimit-* repeats the item with the fewest requests left. A key's refusal has the code api.rate_limited.
#   - On GET /v1/me the upstream gets x-ratelimit-class, -rate and -burst.
#   - An unknown credential is no credential, and IPv6 counts per /64.
domain: plans
paths: {format_suffix: false, final_newline: text}
whole_token: true

tables:
  credentials: {secret: true, fields: {organization: string, key: string}} # An OAuth token has no key.
  organizations: {fields: {plan: string}}
  plans:
    fields: {class: string, rate: double, burst: int, minute: int, day: int, month: int, questions: int, concurrent_answers: int}

let:
  caller: credentials[bearer]
  organization: caller.organization
  plan: plans[organizations[organization].plan]

partition: organization

# plan.?day has no value where a plan leaves it out, and that limit then does not apply.
limits:
  - when: has(caller.organization)
    per: organization
    refuse: limit
    limits:
      - name: key
        except: [POST /v1/chat, GET /v1/jobs/stream]
        per: [organization, "caller.?key"]
        bucket:
          rate: plan.?rate
          burst: plan.?burst
        with: {code: api.rate_limited, message: this key is sending requests too quickly}

      - refund: response.status == 429
        refuse: quota
        with: {code: api.quota_exceeded, message: the organization has used its API request quota for this period}
        limits:
          - name: minute
            allow: plan.?minute / minute
          - name: day
            allow: plan.?day / day
          - name: month
            allow: plan.?month / month

      - route: POST /v1/chat
        headers: []
        limits:
          - name: questions
            allow: plan.?questions / day
            refund: response.status == 429
            with: {code: limits.questions, message: the organization has asked all its questions for today}
          - name: concurrent_answers
            concurrent: plan.?concurrent_answers
            timeout: 10m
            with: {code: limits.concurrent_answers, message: too many answers are being prepared at once}

refusals:
  limit:
    json:
      detail: ${with.message}
      error:
        code: ${with.code}
        message: ${with.message}
        details: {limit: "${limit.allow}", retry_after: "${wait.seconds}"}
        request_id: ${headers['x-request-id']}
  quota:
    json:
      detail: ${with.message}
      error:
        code: ${with.code}
        message: ${with.message}
        details: {quota: "${limit.name}", limit: "${limit.allow}", reset_at: "${limit.reset_at}", retry_after: "${wait.seconds}"}
        request_id: ${headers['x-request-id']}

# The API fills the rate_limit field of its answer from these.
upstream:
  - route: GET /v1/me
    headers:
      x-ratelimit-class: ${plan.?class}
      x-ratelimit-rate: ${plan.?rate}
      x-ratelimit-burst: ${plan.?burst}

page:
  intro: Each key has a rate, and each organization has quotas that all its keys and OAuth tokens share. Both come from its plan.
  advice: Read `RateLimit`, and slow down when `r` is low. After a 429, wait as `Retry-After` says, and repeat a write with the same `Idempotency-Key`.
  tiers: {table: plans, as: plan}
  words:
    has(caller.organization): ""
    response.status == 429: it ends in a 429
