keys:
  hush-key-1: {account: alice}
