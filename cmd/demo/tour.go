package main

import (
	"context"
	"fmt"
	"io"
)

// tour shows the three policies at work on the sample directories, and fails if an answer is not what it says.
// It needs counts that nobody has used.
func tour(ctx context.Context, out io.Writer, urls []string) error {
	g := &guide{ctx: ctx, out: out}
	for i, show := range []func(*guide, call){accounts: tourAccounts, plans: tourPlans, bots: tourBots} {
		g.say("\n== policies/%s.yaml at %s\n", domains[i], urls[i])
		show(g, call{url: urls[i]})
	}
	return g.err
}

func tourAccounts(g *guide, anyone call) {
	alice, bob, carol := anyone.as("Bearer fake-key-alice"), anyone.as("Bearer fake-key-bob"), anyone.as("Bearer fake-key-carol")

	g.scene("Each answer says what is left of the account's minute.")
	g.countdown(alice.to("GET /api/v1/account"), 300)

	g.scene("Carol's account gets 4 requests a minute.")
	g.exhaust(carol.to("GET /api/v1/account"), 4, gets(429, `{"error":{"code":"RATE_LIMIT_EXCEEDED"`, "Retry-After"))

	g.scene("Some endpoints have a tighter limit, and a body of their own.")
	g.exhaust(bob.to("POST /api/v1/energy/auto-refill"), 10, gets(429, `{"detail":{"error":`))

	g.scene("A withdrawal starts a cooldown.")
	g.exhaust(bob.to("POST /api/v1/account/withdrawal"), 1, gets(429, "try again in"))

	g.scene("An address may have 3 unpaid invoices. When one is paid, the application tells Turnike.")
	create := bob.to("POST /api/v1/invoices")
	pay := func(invoice answer) call {
		return bob.to("POST /api/v1/invoices/" + invoice.header.Get("X-Invoice-Id") + "/pay")
	}
	if unpaid := g.exhaust(create, 3, gets(429, "Too many pending invoices (max 3)")); g.err == nil {
		g.once(pay(unpaid[0]), gets(200, `"paid":true`))
		unpaid[0] = g.retry(create, gets(201, `"paid":false`)) // The release can overtake Envoy's report of the id.
		for _, invoice := range unpaid {
			g.send(pay(invoice)) // That leaves room for the user's own.
		}
	}

	g.scene("What the application could read in two ways is refused: two keys, or an encoded slash.")
	g.once(anyone.as("Bearer made-up, Bearer fake-key-bob").to("GET /api/v1/account"), gets(400, "ambiguous_credentials"))
	g.once(bob.to("POST /api/v1/account%2Fwithdrawal"), gets(400, "ambiguous_path"))

	g.scene("More than 50 requests a second from one address get a plain page.")
	g.flood(anyone.to("POST /api/v1/webhooks/payments"), 16, gets(503, "Too many requests are coming", "Content-Type: text/html"))
}

func tourPlans(g *guide, anyone call) {
	acme, startup := anyone.as("Bearer fake-key-acme"), anyone.as("Bearer fake-key-startup-ci")

	g.scene("The client gets IETF headers, and the application learns the caller's plan from Turnike.")
	g.once(acme.to("GET /v1/me"), gets(200, `{"class":"business","rate":20,"burst":100}`, `RateLimit-Policy: "key";q=100`, `RateLimit: "key";r=99`))

	g.scene("A key on the starter plan has a burst of 5.")
	g.exhaust(startup.to("GET /v1/jobs"), 5, gets(429, "api.rate_limited", "Retry-After"))

	g.scene("An organization on the trial plan has 10 requests a minute.")
	g.exhaust(anyone.as("Bearer fake-oauth-hobby").to("GET /v1/jobs"), 10, gets(429, `"quota":"minute"`, "Retry-After"))

	g.scene("The starter plan has 3 questions a day.")
	g.exhaust(startup.to("POST /v1/chat?seconds=0"), 3, gets(429, "limits.questions", "Retry-After"))

	g.scene("A chat is slow, and the business plan may have 2 at once.")
	g.flood(acme.to("POST /v1/chat"), 3, gets(429, "limits.concurrent_answers", "Retry-After: 1"))
}

func tourBots(g *guide, anyone call) {
	greeter, news, crawler := anyone.as("Bot fake-token-greeter"), anyone.as("Bot fake-token-news"), anyone.as("Bot fake-token-crawler")
	const (
		text = `{"content":"hi"}`
		rich = `{"embeds":[{"title":"Street fair","description":"Saturday from noon, in the old square. There is music until late."}]}`
	)

	g.scene("Each route has a class. A bot may send 5 messages in 5 seconds to a channel.")
	g.exhaust(greeter.to("POST /api/v1/channels/random/messages").json(text), 5,
		gets(429, "rate_limited", "X-RateLimit-Scope: bot", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset-After", "X-RateLimit-Bucket"))

	g.scene("A channel in slow mode takes fewer.")
	g.exhaust(greeter.to("POST /api/v1/channels/slow/messages").json(text), 1, gets(429, "slowmode", "Retry-After"))

	g.scene("Embeds cost their bytes for each member. After a big message to 5000, its sender must rest.")
	g.exhaust(anyone.to("POST /api/v1/webhooks/1/fake-webhook-events").json(rich), 1, gets(429, "rate_limited", "X-RateLimit-Scope: bot"))

	g.scene("To 500000 members it could never pass.")
	announce := news.to("POST /api/v1/channels/announcements/messages")
	g.once(announce.json(rich), gets(400, `"max_bytes":42`))

	g.scene("Envoy does not read a multipart body, so the application asks with the fanout event.")
	g.once(announce.multipart(rich), gets(400, `"max_bytes":42`))

	g.scene("It also asks when a bot opens a session, and peeks at how many are left today.")
	sessions := g.exhaust(greeter.to("POST /api/v1/gateway/identify"), 1, gets(429, `"close":4008`))
	g.once(greeter.to("GET /api/v1/gateway/bot"), gets(200, fmt.Sprintf(`"total":1000,"remaining":%d`, 1000-len(sessions))))

	g.scene("A bot has 50 requests a second over all routes.")
	g.flood(crawler.to("GET /api/v1/channels/{n}"), 6, gets(429, "rate_limited", "X-RateLimit-Scope: global"))

	g.scene("All bots together may have 8 requests in flight.")
	g.flood(news.to("GET /api/v1/channels/{n}?seconds=3"), 9, gets(429, "rate_limited", "X-RateLimit-Scope: shared"))
}
