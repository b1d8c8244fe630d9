package descriptors

import "github.com/turnike/turnike/internal/model"

// Bounds on one call from Envoy.
const (
	// MaxCall is the most bytes in a call. It has room for the largest body that a policy may read,
	// together with the most headers that Envoy allows.
	MaxCall = model.MaxStreamBody + 16<<20
	// MaxDescriptors is the most descriptors in an RLS call.
	MaxDescriptors = 256
	// MaxEntries is the most entries in all the descriptors of an RLS call together.
	MaxEntries = 2048
	// MaxHeaders is the most request headers in an ext_authz call or an ext_proc message. By default Envoy accepts 100.
	MaxHeaders = 10_000
)

// Purpose is what a call asks of the limiter. It says which fields of the Call are filled.
type Purpose uint8

const (
	// Decide asks whether a request may pass. It fills Wiring and Request.
	Decide Purpose = iota
	// Settle is an end report with a receipt. It fills Request.Domain, Receipt and Outcome.
	Settle
	// SettleLostDecision is the end report of a request whose decision never reached Envoy, so that there is no receipt.
	// It fills Wiring, Request and Outcome.
	SettleLostDecision
)

// Call is one call from Envoy in the engine's terms. Fill it with ReadRLS, ReadCheck (ext_authz) or ReadRequestHeaders
// (ext_proc). After either of the last two, call ReadIdentity.
//
// The zero value is ready. Reading another call into it reuses its memory, and so overwrites its slices.
type Call struct {
	Purpose Purpose
	// Wiring describes the Envoy config that made the call. It is nil for Settle.
	Wiring  *Wiring
	Request model.Request
	// Outcome is how the request ended.
	Outcome model.Outcome
	// Receipt lists what the decision took from the counts. It is opaque to all but the engine and the planner.
	Receipt []byte

	// These hold entries' values as Envoy sent them. They are decoded once all the entries have been read.
	encodedBody    string
	encodedReceipt string
	codeDetails    string
	// statedSize is the size of the request's body, as ext_proc states it.
	statedSize string

	// traits is what the entries read so far tell about a hand-written config.
	traits configTraits
}

// reset empties the call and keeps its memory.
func (c *Call) reset(domain string) {
	*c = Call{
		Request: model.Request{Domain: domain, Headers: c.Request.Headers[:0], Identity: c.Request.Identity[:0]},
		Outcome: model.Outcome{Headers: c.Outcome.Headers[:0]},
		Receipt: c.Receipt[:0],
	}
}

// setWiring gives the call its wiring, and gives the request the part of the wiring that planners read.
func (c *Call) setWiring(wiring *Wiring) {
	c.Wiring = wiring
	c.Request.Proxy = &wiring.Proxy
}

// completeGeneratedRequest adds what only generated config sends, over RLS, ext_authz or ext_proc: the wiring,
// the client's address behind other proxies, and the body.
func (c *Call) completeGeneratedRequest(wirings *Wirings, wiringText, encodedBody string, maxBody int) error {
	wiring, err := wirings.parse(wiringText)
	if err != nil {
		return err
	}
	c.setWiring(wiring)
	c.readForwardedAddress()

	c.Request.Body, err = decodeBody(encodedBody, maxBody)
	return err
}
