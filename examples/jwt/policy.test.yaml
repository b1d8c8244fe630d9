send: GET /items

tests:
  - name: the plan in the token gives the allowance
    steps:
      - {times: 10, identity: {user: ann}, expect: allowed}
      - {identity: {user: ann}, expect: {refused_by: free}}
      - {identity: {user: bob, plan: pro}, expect: {remaining: {pro: 599}}}
      - {identity: {user: eve, plan: pro, rpm: 2000}, expect: {remaining: {contract: 1999}}}

  - name: with no token the address counts
    steps:
      - {times: 5, expect: allowed}
      - expect: {refused_by: anonymous}
