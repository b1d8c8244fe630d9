package redact

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
)

// recordCallSites adds to the secrets the live result of each call site that a stand-in gets in the way of.
// It evaluates the sites on both requests, in every scope. The redacted request must already share r.secrets.
func (r *redactor) recordCallSites(live, redacted model.Request) {
	sites := r.env.CallSites()
	if len(sites) == 0 {
		return
	}

	live.Proxy = nil // No fact must fail for being unsent.
	liveFrame, err := r.planner.Frame(&live)
	if err != nil {
		return
	}
	ExpandSkeletons(r.planner, &redacted)
	redactedFrame, err := r.planner.Frame(&redacted)
	if err != nil {
		return
	}

	liveScopes, redactedScopes := scopes(liveFrame), scopes(redactedFrame)
	for i := range min(len(liveScopes), len(redactedScopes)) {
		liveFrame.Scope = liveScopes[i]
		redactedFrame.Scope = redactedScopes[i]
		redactedFrame.ForgetLets() // Some may have failed for lack of a result that is recorded by now.

		// The order of the sites lets each use what was recorded for those inside it.
		for _, site := range sites {
			if site.Kind == expr.Inspection {
				r.recordCall(site, liveFrame, redactedFrame)
			} else {
				r.recordResult(site, liveFrame, redactedFrame)
			}
		}
	}
}

// recordCall records what a call such as bearer.startsWith('live_') finds inside hidden text.
func (r *redactor) recordCall(site *expr.CallSite, live, redacted *expr.Frame) {
	redactedText, _, _ := site.Operands[0].Text(redacted)
	if !r.secrets.hidesFromCall(redactedText, site.Function, site.Args) {
		return
	}
	if result, ok := r.safeCallResult(site, live); ok {
		r.secrets[callKey(redactedText, site.Function, site.Args)] = result
	}
}

// isConversion reports whether a site gives its text back as a value of another type, as int(query.n) does.
func isConversion(site *expr.CallSite) bool {
	if site.Kind != expr.Inspection || site.Computed.Is(expr.Bool) || site.Computed.Is(expr.String) {
		return false
	}
	return !slices.Contains([]string{"size", "indexOf", "lastIndexOf", "split"}, site.Function)
}

// safeCallResult returns a call's live result in a form that does not give the text away. A bool, a size and a position
// are kept as they are, and pieces of the text are hidden. A conversion, such as int(bearer), has no such form.
func (r *redactor) safeCallResult(site *expr.CallSite, live *expr.Frame) (result string, ok bool) {
	liveText, _, _ := site.Operands[0].Text(live)
	result, ok = site.Result(live)

	switch {
	case !ok:
		return failedCall, isConversion(site)
	case isConversion(site):
		return "", false
	case site.Computed.Is(expr.String):
		return r.piece(result), true
	case site.Function != "split":
		return result, true
	case len(site.Args) == 1 && site.Args[0] != "":
		pieces := strings.Split(liveText, site.Args[0])
		for i, piece := range pieces {
			pieces[i] = r.piece(piece)
		}
		return strings.Join(pieces, "\n"), true
	default:
		return "", false
	}
}

// recordResult records the live value of a comparison or of a row's id, if the redacted request gives another,
// or if replay could not tell that it does not.
func (r *redactor) recordResult(site *expr.CallSite, live, redacted *expr.Frame) {
	want, _, liveErr := site.Computed.Text(live)
	got, _, redactedErr := site.Computed.Text(redacted)
	if liveErr != nil || redactedErr != nil {
		return
	}
	if got == want && !site.NeedsResult(redacted) {
		return
	}

	if site.Kind == expr.RowID {
		if !site.Table.Find(want).Known() {
			return // The live request found no row, and nor will a stand-in.
		}
		want = r.piece(want)
		if got == want {
			return
		}
	}
	r.secrets.setRecordedResult(site.Text, site.DescribeOperands(redacted), want)
}

// piece redacts a piece that the policy cuts out of hidden text. One that reads as failedCall must not stay as it is.
func (r *redactor) piece(text string) string {
	if text == failedCall {
		return r.hide(text)
	}
	if _, public := r.env.Knows(text); public && r.entryOf(text) == keyed {
		return text // A public table must find its row, even if a secret table is asked too.
	}
	return r.whole(text)
}
