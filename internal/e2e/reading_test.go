package e2e

import (
	"testing"

	"github.com/turnike/turnike/envoy"
)

func TestOtherReadingsOfARequestDoNotPass(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		r := generated(t, mode, inlinePolicy(t, `
domain: readings
bodies: {routes: [POST /send, GET /search]}
limits:
  - {name: search, route: GET /search, allow: 1/day}
  - {name: delete, route: DELETE /items/*, allow: 1/day}
  - {name: recipients, route: POST /send, cost: "max(body.to.count(), 1)", allow: 2/day}
`))
		r.send("GET /search").is(200)
		r.send("HEAD /search").is(429)
		r.send("GET /Search").is(400).mentions("ambiguous_path")
		r.send("POST /items/1").is(200)
		r.send("POST /items/1", "x-http-method-override: DELETE").is(400).mentions("ambiguous_path")
		r.sendText("POST /send", `{"TO":[1,2,3]}`).is(400).mentions("invalid_request")
		r.sendText("POST /send", `{"to":[1,2,3]}`, "content-type: multipart/form-data").is(400).mentions("invalid_request")
		r.sendText("POST /send", `{"to":[1,2]}`).is(200)
	})
}

func TestALookalikeOfAHeaderThatIsReadIsRemoved(t *testing.T) {
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		r := generated(t, mode, inlinePolicy(t, `
domain: readings
limits:
  - {name: key, per: "headers['x-api-key']", allow: 9/day}
`))
		r.send("GET /", "x-api-key: counted", "x_api_key: served").is(200)
		if got := r.last.Load().header; got.Get("x_api_key") != "" || got.Get("x-api-key") != "counted" {
			t.Errorf("the upstream got %v", got)
		}
	}, foreignModes...)
}

func TestABodyWithNoLengthGets411UnderAnyMethod(t *testing.T) {
	t.Parallel()
	everywhereAndOnEnvoyGateway(t, func(t *testing.T, mode envoy.Mode) {
		r := generated(t, mode, inlinePolicy(t, `
domain: readings
limits: {name: bytes, route: /up, cost: content_length / 2, allow: 1kB/day}
`))
		for _, decoy := range []string{"x-turnike-body-follows: ", "upgrade: none"} {
			conn := r.open("DELETE /up", "transfer-encoding: chunked", decoy)
			conn.chunk("body")
			conn.reply().is(411)
		}
		for range 2 {
			for _, method := range []string{"GET", "DELETE"} {
				r.send(method + " /up").is(200)
				r.sendText(method+" /up", "body").is(200)
				r.sendBody(method+" /up", unsized("body")).is(411)
				r.sendBody(method+" /other", unsized("body")).is(200)
			}
			r.overHTTP2()
		}
	})
}

func TestABodyIsReadUnderAFormatSuffix(t *testing.T) {
	t.Parallel()
	r := generated(t, envoy.RLS, inlinePolicy(t, `
domain: readings
paths: {format_suffix: true}
bodies: {routes: POST /send}
limits: {name: recipients, route: POST /send, cost: body.to.count(), allow: 2/day}
`))
	r.sendText("POST /send.json", `{"to":[1,2]}`).is(200)
	r.sendText("POST /send.xml", `{"to":[1]}`).is(429)
}
