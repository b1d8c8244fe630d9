keys:
  search-key: {team: search, daily_tokens: 100000}
  support-key: {team: support, daily_tokens: 2000000}
