domain: claims
identity:
  user: {claim: sub}
  plan: {claim: [app_metadata, plan]}
  rpm: {claim: rpm, type: int}
limits:
  - per: identity.user
    first:
      - {name: anonymous, when: "!has(identity.user)", per: ip, allow: 5/minute}
      - {name: contract, when: has(identity.rpm), allow: identity.rpm / minute}
      - {name: pro, when: identity.plan == 'pro', allow: 600/minute}
      - {name: free, allow: 10/minute}
