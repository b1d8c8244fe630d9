package planner

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/route"
)

// readRequest fills the frame. If Turnike and the upstream could read the request differently, it sets p.rejection.
// It returns an error only for a malformed event, and that is a model.InputError.
func (p *plan) readRequest() error {
	if p.frame.Request.Event == "" {
		p.readHTTPRequest()
	} else if err := p.readEvent(); err != nil {
		return err
	}
	// If `shadow` cannot be evaluated, the policy is enforced.
	p.policyInShadow, _ = p.policy.Shadow.BoolOrDefault(&p.frame, false)
	return nil
}

func (p *plan) readEvent() error {
	frame := &p.frame
	env := p.policy.Env

	p.event = p.policy.Events[frame.Request.Event]
	if p.event == nil {
		known := strings.Join(slices.Sorted(maps.Keys(p.policy.Events)), ", ")
		return model.BadInput("the policy %s has no event %.64q; its events are: %s",
			p.program.Domain, frame.Request.Event, known)
	}
	if err := env.ReadAttributes(frame, p.event.Required, p.event.Optional); err != nil {
		return err
	}

	// An event that stands for a route fills the route's captures from its attributes.
	if sharedRoute := p.event.As; sharedRoute != nil {
		frame.Method = sharedRoute.Method
		attribute := func(capture string) string { return env.AttributeText(frame, capture) }
		env.Routes.MatchRoute(sharedRoute, attribute, &frame.Match)
	}
	return nil
}

func (p *plan) readHTTPRequest() {
	frame := &p.frame
	req := frame.Request

	if p.policy.ReadsPath {
		p.routesUnknown = frame.CheckSent(p.policy.RouteFacts...) != nil
		unambiguous := p.policy.Env.Routes.Match(req.Method, req.Path, &frame.Match)
		if !unambiguous || p.methodOverrideChangesRoutes() {
			p.rejection = p.policy.BuiltIn.AmbiguousPath
		}
	}
	if p.policy.Env.AmbiguousCredentials(frame) {
		p.rejection = p.policy.BuiltIn.AmbiguousCredentials
	}
	if p.rejection == nil {
		p.readBody()
	}
	p.readOrigin()
}

// ReadsBody implements engine.BodyReader.
func (pl *Planner) ReadsBody(req *model.Request) bool {
	if len(pl.Env.BodyRoutes) == 0 {
		return false
	}
	var match route.Match
	pl.Env.Routes.Match(req.Method, req.Path, &match)
	bodyRoute := match.First(pl.Env.BodyRoutes)
	return bodyRoute != nil && slices.Contains(pl.Env.Facts, model.Fact{Kind: model.FactBody, Name: bodyRoute.Pattern()})
}

// readBody lets expressions see the body, if the request is on a route whose bodies the policy reads.
func (p *plan) readBody() {
	req := p.frame.Request
	bodyRoute := p.frame.Match.First(p.policy.Env.BodyRoutes)
	if bodyRoute == nil {
		return
	}

	// If only limits in shadow read the body, nothing about it may refuse the request.
	enforced := p.policy.Env.EnforcesBody
	contentType := req.Headers.Get("content-type")
	unreadable := false
	switch {
	case req.Body.State == model.BodyAmbiguous:
		unreadable = true
	case model.IsMultipart(contentType):
		// Turnike never reads a multipart body, but an upstream that ignores the content type could find JSON in it.
		unreadable = p.frame.Match.First(p.policy.Env.MultipartRoutes) == nil
	case req.Body.State == model.BodyTooLarge || len(req.Body.Text) > p.policy.Needs().MaxBody:
		p.bodyTooLarge = enforced
	case req.Body.State == model.BodyRead:
		p.frame.Body = req.Body.Text
		unreadable = p.isMislabelled(contentType, req.Body.Text)
	case bodyRoute.Method == http.MethodGet && strings.EqualFold(req.Method, http.MethodHead):
		// A config that names only GET for this route sends no body with a HEAD.
	case req.Proxy != nil:
		// If Envoy sends this route's bodies and did not send this one, it read the path as another route's.
		unreadable = req.Proxy.Sends(model.Fact{Kind: model.FactBody, Name: bodyRoute.Pattern()})
	}
	if unreadable && enforced {
		p.rejection = p.policy.BuiltIn.InvalidRequest
	}
}
