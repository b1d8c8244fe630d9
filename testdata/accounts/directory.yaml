# A sample directory for policies/accounts.yaml. Every key is made up.
credentials:
  fake-key-alice: {account: alice}
  fake-key-alice-ci: {account: alice} # An account's keys share one budget.
  fake-key-bob: {account: bob}
  fake-key-carol: {account: carol}
  fake-key-dave: {account: dave}

accounts:
  alice: {balance_trx: 2.5} # The free tier: 300 requests a minute.
  bob: {subscribed: true} # The paid tier: 1000.
  carol: {per_minute: 4} # A limit of her own, low enough to reach by hand.
  dave: {balance_trx: 12.5} # A balance of 10 or more is the paid tier too.
