# A sample directory for policies/bots.yaml. Every token is made up.
credentials:
  # Authorization: Bot TOKEN
  fake-token-greeter: {bot: greeter, owner: alice}
  fake-token-news: {bot: news, owner: bob}
  fake-token-crawler: {bot: crawler, owner: carol}
  fake-token-mod: {bot: mod, owner: dave}
  # Authorization: Bearer TOKEN
  fake-oauth-alice: {account: alice}

guilds:
  club: {members: 40}
  town: {members: 3000}
  city: {members: 5000}
  world: {members: 500000} # More than 42 bytes of embeds is too large here.

channels:
  general: {guild: club}
  random: {guild: club}
  slow: {guild: club, rate_limit_per_user: 30, managers: [mod]} # Slow mode, from which mod is exempt.
  market: {guild: town}
  events: {guild: city}
  announcements: {guild: world}
  dm-alice: {dm: true, members: 2}

# These two tables are by the token in the path.
interactions:
  fake-interaction-menu: {bot: greeter, owner: alice, channel: general, user: erin, ephemeral: true}
webhooks:
  fake-webhook-events: {owner: frank, channel: events}
