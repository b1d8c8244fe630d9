package redact

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/policy/route"
)

// findings is what evaluating the policy on a live request shows about where its credentials are.
type findings struct {
	// suspects has each text that the policy looks up in a secret table, counts per, or takes a digest of.
	suspects map[string]suspicion
	// suspectKeys are the JSON keys and attributes that suspects are read from. Their numbers could be credentials.
	suspectKeys []string
	// converted has each text that the policy turns into a number, an address or a time, to compute with it.
	converted map[string]bool
	// capturedSegments are the segments of the path that the policy reads as captures.
	capturedSegments []string
	// readsBody is set if the policy can read this request's body.
	readsBody bool
	// pathIsAmbiguous is set if upstreams could disagree on the request's routes or captures.
	pathIsAmbiguous bool
}

// suspicion is how sure it is that a text is a credential.
type suspicion uint8

const (
	notSuspected suspicion = iota
	// possibleCredential is text that a limit counts per or that is digested. It is secret unless it is known to be
	// public.
	possibleCredential
	// certainCredential is text that is looked up in a secret table.
	certainCredential
)

// examine evaluates the expressions that can read a credential.
//
// A limit that does not apply to the request may count per a credential all the same. So examine does not ask which
// limits apply. It tries each scope, and each method that a route names: "GET /hooks/TOKEN" has a token in it even if
// the only route is "POST /hooks/{token}".
func examine(p *planner.Planner, live *model.Request) findings {
	found := findings{suspects: map[string]suspicion{}, converted: map[string]bool{}, suspectKeys: p.Env.CredentialKeys()}
	counted := slices.Concat(p.ClientParts, p.Env.Digested())
	for _, part := range counted {
		found.suspectKeys = append(found.suspectKeys, part.Keys...)
	}

	trial := *live
	trial.Proxy = nil // No fact must fail for being unsent.
	frame, err := p.Frame(&trial)
	if err != nil {
		return found // The request is an invalid event, of which the policy evaluates nothing.
	}
	found.pathIsAmbiguous = !p.Env.Routes.Match(live.Method, live.Path, new(route.Match))
	found.readsBody = frame.Body != ""
	found.add(p.Env, counted, frame)

	for _, method := range p.Env.Routes.Methods() {
		trial.Method = method
		if frame, err := p.Frame(&trial); err == nil {
			found.add(p.Env, counted, frame)
		}
	}
	return found
}

// add adds what a frame shows, in every scope.
func (f *findings) add(env *expr.Env, counted []*expr.Expr, frame *expr.Frame) {
	f.capturedSegments = append(f.capturedSegments, env.Routes.ReadSegments(&frame.Match)...)
	for _, scope := range scopes(frame) {
		frame.Scope = scope
		for _, credential := range env.Credentials(frame) {
			f.suspects[credential] = certainCredential
		}
		for _, part := range counted {
			text, _, _ := part.Text(frame)
			f.suspects[text] = max(f.suspects[text], possibleCredential)
		}
		for _, site := range env.CallSites() {
			if isConversion(site) {
				f.addConverted(site, frame)
			}
		}
	}
}

// addConverted adds the text that a conversion succeeds on, unless a limit counts per the result, as with
// `per: int(params.phone)`.
func (f *findings) addConverted(site *expr.CallSite, frame *expr.Frame) {
	result, ok := site.Result(frame)
	if !ok || (result != "" && f.isSuspect(result)) {
		return
	}
	text, _, _ := site.Operands[0].Text(frame)
	f.converted[text] = true
	f.converted[strings.TrimSpace(text)] = true
}

// scopes lists the scopes in which a limit could be evaluated: none, each matched route, and each descriptor.
func scopes(frame *expr.Frame) []expr.Scope {
	all := []expr.Scope{{}}
	for _, matched := range frame.Match.Routes {
		all = append(all, expr.Scope{Route: matched})
	}
	for i := range frame.Request.Descriptors {
		all = append(all, expr.Scope{Descriptor: &frame.Request.Descriptors[i]})
	}
	return all
}

func (f *findings) isSuspect(text string) bool { return f.suspects[text] != notSuspected }

// isPartOfSuspect reports whether any suspect has text in it, in any letter case.
func (f *findings) isPartOfSuspect(text string) bool {
	text = strings.ToLower(text)
	for suspect := range f.suspects {
		if strings.Contains(strings.ToLower(suspect), text) {
			return true
		}
	}
	return false
}

// countedForm returns text as the policy counts it or looks it up, if the policy only trims it or changes its case.
// All spellings then get one stand-in, and share a count in a replay as they did live.
func (r *redactor) countedForm(text string) string {
	trimmed := strings.TrimSpace(text)
	forms := []string{
		text, trimmed,
		strings.ToLower(text), strings.ToLower(trimmed),
		strings.ToUpper(text), strings.ToUpper(trimmed),
	}
	for _, form := range forms {
		if r.isSuspect(form) && !r.isPublic(form) {
			return form
		}
	}
	return text
}
