package model

import (
	"cmp"
	"slices"
)

// FactKind is a kind of thing that a proxy can tell the limiter.
type FactKind uint8

// The kinds of fact. Only those that say so have a name.
const (
	FactAddress FactKind = iota
	FactMethod
	FactHost
	FactPath
	// FactHeader is the named request header.
	FactHeader
	// FactBody is the body on the named route, written "METHOD /a/*/b". The method may be
	// "*", a segment "*" is any one segment, and a last segment "**" is any number of them.
	FactBody
	// FactReport is the end report, with the status and the bytes received.
	FactReport
	// FactResponseHeader is the named response header, in the end report.
	FactResponseHeader
)

// Fact is one thing that a proxy can tell the limiter.
type Fact struct {
	Kind FactKind
	Name string
}

func (f Fact) String() string {
	return [...]string{
		"the client's address", "the method", "the host", "the path",
		"the request header ", "the body of ", "an end report", "the response header ",
	}[f.Kind] + f.Name
}

// Compare orders facts by kind, then name.
func (f Fact) Compare(g Fact) int {
	return cmp.Or(cmp.Compare(f.Kind, g.Kind), cmp.Compare(f.Name, g.Name))
}

// Wiring is the set of facts that one proxy config sends. It never changes once it is in use.
type Wiring struct {
	Facts []Fact
	// All lists the kinds that are sent whatever their name.
	All []FactKind
}

// Sends reports whether the proxy sends a fact. A nil Wiring sends everything.
func (w *Wiring) Sends(f Fact) bool {
	return w == nil || slices.Contains(w.All, f.Kind) || slices.Contains(w.Facts, f)
}

// Needs is all that a policy asks of the proxy in front of it. Its lists are sorted.
type Needs struct {
	Domain string
	Facts  []Fact
	// Slots is set if requests take slots, and so need an ID that the end report repeats.
	Slots bool
	// ReportWithoutReceipt is set if a request that got no answer must still be reported, with its facts.
	ReportWithoutReceipt bool
	// MaxBody is the largest body that rules read, in bytes.
	MaxBody int
	// IgnoreCase is set if routes match paths in any letter case.
	IgnoreCase bool

	// Statuses are those of every refusal.
	Statuses []int
	// ClientHeaders are the names of all headers that a client may get, but for content-type.
	ClientHeaders []string
	// UpstreamHeaders are the names that only the limiter may set on a request.
	UpstreamHeaders []string
}
