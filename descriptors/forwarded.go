package descriptors

import (
	"net/netip"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// Some proxies write "address:port" in X-Forwarded-For. Envoy cannot read that, and takes the proxy for the client.
// So where proxies are trusted, Envoy also sends the header, and Turnike reads such an item itself.

const forwardedFor = "x-forwarded-for"

// SetClientHop says which item of X-Forwarded-For is the client's when Envoy's filters run, counted from 1 at the
// right. It does nothing if the wiring does not send the client's address.
func (w *Wiring) SetClientHop(hop int) {
	if w.Sends(model.Fact{Kind: model.FactAddress}) {
		w.ClientHop = hop
		w.addHeaders(forwardedFor)
	}
}

// readForwardedAddress replaces the address that Envoy found, if the client's item of X-Forwarded-For has a port.
func (c *Call) readForwardedAddress() {
	if c.Wiring.ClientHop == 0 {
		return
	}
	list := c.Request.Headers.Get(forwardedFor)
	for range c.Wiring.ClientHop - 1 {
		comma := strings.LastIndexByte(list, ',')
		if comma < 0 {
			return // The request did not pass all the trusted proxies.
		}
		list = list[:comma]
	}

	item := strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:])
	hasPort := strings.HasPrefix(item, "[") || strings.Count(item, ":") == 1
	if !hasPort {
		return
	}
	if withPort, err := netip.ParseAddrPort(item); err == nil {
		c.Request.Address = withPort.Addr().WithZone("")
	}
}
