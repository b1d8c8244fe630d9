package replay

import (
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/recording/redact"
)

// unredacters has, for each planner, the function that undoes as much of a recorded request's redaction as that
// planner's policy can. Making one reads the whole directory, so it is made when a recording first needs it.
type unredacters map[engine.Planner]func(*model.Request)

// unredact makes a recorded request ready for a domain to decide.
func (u unredacters) unredact(domain engine.Domain, req *model.Request) {
	unredact, ok := u[domain.Planner]
	if !ok {
		unredact = newUnredacter(domain.Planner)
		u[domain.Planner] = unredact
	}
	unredact(req)
}

// selfUnredacting is a planner for policies in another language, which does its own redacting and unredacting.
type selfUnredacting interface {
	Unredacter() func(*model.Request)
}

func newUnredacter(p engine.Planner) func(*model.Request) {
	switch p := p.(type) {
	case *planner.Planner:
		return redact.Unredacter(p)
	case selfUnredacting:
		return p.Unredacter()
	default:
		return func(*model.Request) {}
	}
}

// noteUnjudgedRoutes adds a note for each route that a recorded request was taken not to match, though it may.
func noteUnjudgedRoutes(domain engine.Domain, req *model.Request, d *model.Decision) {
	p, isPolicy := domain.Planner.(*planner.Planner)
	if !isPolicy || req.Secrets == nil {
		return
	}
	const cause = "the recording hides a segment of the path that this route may spell"
	for _, route := range redact.UnjudgedRoutes(p, req) {
		d.Notes = append(d.Notes, model.Note{Kind: model.NoteFactNotSent, Limit: route, Text: cause, Cause: cause})
	}
}
