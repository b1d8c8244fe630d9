# Five plain limits on descriptors, answered with statuses alone, for comparing servers on the same work.
domain: bench
headers: []
limits:
  - {name: key, descriptor: key, allow: 1000000/second}
  - {name: org_minute, descriptor: org_minute, allow: 1000000000/minute}
  - {name: org_day, descriptor: org_day, allow: 1000000000/day}
  - {name: org_month, descriptor: org_month, allow: 1000000000/month}
  - {name: abuser, descriptor: abuser, allow: 10/hour}
refusals:
  default: {retry_after: false}
