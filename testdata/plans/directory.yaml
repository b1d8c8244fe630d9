# A sample directory for policies/plans.yaml. Every key is made up.
credentials:
  fake-key-acme: {organization: acme, key: acme-1}
  fake-key-startup: {organization: startup, key: startup-1}
  fake-key-startup-ci: {organization: startup, key: startup-2} # Each key has its own burst.
  fake-oauth-startup: {organization: startup} # An OAuth token has no key, and so no burst limit.
  fake-key-hobby: {organization: hobby, key: hobby-1}
  fake-oauth-hobby: {organization: hobby}

organizations:
  acme: {plan: business}
  startup: {plan: starter}
  hobby: {plan: trial}

# What a plan leaves out is unlimited. The two small plans are low enough to reach by hand.
plans:
  business: {class: business, rate: 20, burst: 100, minute: 1200, day: 200000, concurrent_answers: 2}
  starter: {class: standard, rate: 0.25, burst: 5, minute: 60, day: 1000, month: 10000, questions: 3, concurrent_answers: 2}
  trial: {class: trial, rate: 1, burst: 5, minute: 10, day: 25, month: 40, questions: 2, concurrent_answers: 1}
