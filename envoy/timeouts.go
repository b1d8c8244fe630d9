package envoy

import (
	"slices"
	"time"

	"github.com/turnike/turnike/internal/model"
)

// Envoy's filters treat a call that times out like one to a limiter that is down, and most policies then pass the
// request. So under a short timeout, a flood that outruns the limiter turns the limits off.
//
// A bootstrap therefore gives such calls busyTimeout, and pings each replica. One that is busy keeps answering, and
// its requests wait in Envoy, whose overload manager bounds them. One that sends nothing for silenceTimeout loses its
// connection, and its requests follow the failure mode.
const (
	defaultDecisionTimeout = time.Second
	// bodyDecisionTimeout is the default where a policy reads bodies. Many large bodies that end together queue for
	// the limiter, and none may pass undecided because of that.
	bodyDecisionTimeout = 5 * time.Second
	busyTimeout         = 30 * time.Second

	pingInterval   = time.Second
	silenceTimeout = 5 * time.Second

	// reportTimeout is long because a report that Envoy gives up on may leave a slot taken, and no client waits for it.
	reportTimeout = 10 * time.Second
)

// filterTimeout returns the timeout of a filter that asks for the decisions of some of the chain's sites.
func (c *filterChain) filterTimeout(sites []Site) time.Duration {
	mustWait := func(site Site) bool { return c.gateway.waitsForBusyLimiter(site.Needs) }
	if c.pingsLimiter && slices.ContainsFunc(sites, mustWait) {
		return busyTimeout + maxDelay(c.sites)
	}
	return c.gateway.decisionTimeout(c.sites)
}

// waitsForBusyLimiter says whether a timeout would pass a policy's requests, though the user did not ask for that.
func (g *Gateway) waitsForBusyLimiter(needs *model.Needs) bool {
	return g.Timeout == 0 && g.FailureMode != Pass && !g.RefusesUndecided(needs) && !needs.Shadow
}

// decisionTimeout returns how long a request to one of these sites waits for its decision, and then for its turn.
func (g *Gateway) decisionTimeout(sites []Site) time.Duration {
	switch {
	case g.Timeout != 0:
		return g.Timeout + maxDelay(sites)
	case maxBody(sites) > 0:
		return bodyDecisionTimeout + maxDelay(sites)
	default:
		return defaultDecisionTimeout + maxDelay(sites)
	}
}

// maxDelay returns the longest that the sites' policies have a request wait for its turn.
func maxDelay(sites []Site) time.Duration {
	var milliseconds int64
	for _, site := range sites {
		milliseconds = max(milliseconds, site.Needs.MaxDelay)
	}
	return time.Duration(milliseconds) * time.Millisecond
}
