package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
)

const (
	// noStatus is the status of a request that ended with no response, as when the client hangs up.
	noStatus = 0
	// firstStatus is the lowest status that ends a request.
	firstStatus = 200
)

// Settling is what a limit does when a request has ended.
type Settling struct {
	// These are the policy's keys of the same names.
	Refund, Charge, Restart, Release *expr.Expr

	// Only a request that ends with a status from MinReportedStatus to MaxReportedStatus can change the limit's
	// count, so Envoy need not report the others. MaxReportedStatus is 0 if no request can.
	MinReportedStatus, MaxReportedStatus int
	// ReportFacts are the facts that Envoy's end report must hold.
	ReportFacts []int
	// ReadsSize and ReadsResponse are set if an expression reads the size of the request's body, or the response's body.
	ReadsSize, ReadsResponse bool
	// Carried is what the expressions read of the request. The receipt must hold it.
	Carried expr.Carried
	// RefusalCharges is for a limit that also charges refused requests.
	// RefusalCharges[i] is the charge for a request that a limit with RefusalIndex i refuses.
	RefusalCharges []int64
	RefusalIndex   int
}

// NeedsEndReport reports whether the end of some request can change the limit's count.
func (s *Settling) NeedsEndReport() bool { return s.MaxReportedStatus > 0 }

// compileSettling works out which ends of a request matter to a limit, and what Envoy must report of them.
func (c *compiler) compileSettling(limit *Limit) {
	limit.MinReportedStatus = model.LastStatus
	for _, e := range []*expr.Expr{limit.Refund, limit.Charge, limit.Restart, limit.Release} {
		if e == nil {
			continue
		}
		limit.ReportFacts = append(limit.ReportFacts, e.ResponseFacts...)
		limit.ReadsResponse = limit.ReadsResponse || len(e.DependsOn.ResponsePaths) > 0
		limit.ReadsSize = limit.ReadsSize || e.DependsOn.BytesReceived
		limit.Carried.Start = limit.Carried.Start || e.Carried.Start
		limit.Carried.Lets = append(limit.Carried.Lets, e.Carried.Lets...)
		limit.reportStatusesFor(e, c.atEachStatus(limit, e))
	}
	if limit.Kind == Concurrent || limit.Reserve != nil {
		// Every end frees the slot, or what was reserved.
		limit.report(noStatus)
		limit.report(model.LastStatus)
	}

	if limit.NeedsEndReport() {
		limit.ReportFacts = slices.Insert(limit.ReportFacts, 0, c.Env.Need(model.FactReport, ""))
		c.needs.SettledLimits = append(c.needs.SettledLimits, limit.Name)
		if limit.Kind.HasSlots() {
			c.needs.Slots = true
		}
		if limit.Kind.HasSlots() || limit.Charge != nil || limit.Restart != nil {
			c.needs.ReportsLostDecisions = true
		}
	}
	if limit.Release != nil {
		limit.Carried.Start = true // A release frees only what was admitted before it.
		c.releaseWindow = max(c.releaseWindow, limit.Timeout)
	}
	if limit.Charge != nil && limit.Spend != SpendAdmitted {
		limit.RefusalCharges = c.refusalCharges(limit)
	}
}

// reportStatusesFor reports each status at which e, one of the limit's expressions, might be other than false or 0.
func (s *Settling) reportStatusesFor(e *expr.Expr, values []statusValue) {
	mightAct := func(status int) bool { return values[status].n != 0 || values[status].readsMore }
	// Only a charge applies to a request with no status.
	if e == s.Charge && mightAct(noStatus) {
		s.report(noStatus)
	}
	for status := firstStatus; status <= model.LastStatus; status++ {
		if e == s.Release || mightAct(status) {
			s.report(status)
		}
	}
}

// statusValue is what an expression gives for a response of which only the status is known.
type statusValue struct {
	n int64
	// readsMore is set if the status is not enough.
	readsMore bool
}

// atEachStatus returns the values of one of a limit's expressions, indexed by status.
func (c *compiler) atEachStatus(limit *Limit, e *expr.Expr) []statusValue {
	if values, known := c.statusValues[e.Source]; known {
		return values // The limits of a block often share an expression.
	}
	values := make([]statusValue, model.LastStatus+1)
	c.try(limit, len(values), len(e.Source), func(frame *expr.Frame, status int) {
		frame.Status = status
		n, _, err := e.Int(frame)
		values[status] = statusValue{n: n, readsMore: err != nil}
	})
	if c.statusValues == nil {
		c.statusValues = map[string][]statusValue{}
	}
	c.statusValues[e.Source] = values
	return values
}

// report widens the range of reported statuses to include one.
func (s *Settling) report(status int) {
	s.MinReportedStatus = min(s.MinReportedStatus, status)
	s.MaxReportedStatus = max(s.MaxReportedStatus, status, 1) // 0 would mean that nothing is reported.
}

// refusalEnd is all that a charge can see of a refusal.
type refusalEnd struct {
	status  int
	outcome model.Outcome
}

// refusalCharges returns what a limit charges for each of the policy's refusalEnds.
func (c *compiler) refusalCharges(limit *Limit) []int64 {
	if c.refusalEnds == nil {
		c.listRefusalEnds()
	}
	charges := make([]int64, len(c.refusalEnds))
	c.try(limit, len(charges), len(limit.Charge.Source), func(frame *expr.Frame, i int) {
		frame.Status = c.refusalEnds[i].status
		frame.Outcome = &c.refusalEnds[i].outcome
		charges[i], _, _ = limit.Charge.NonNegativeInt(frame)
	})
	return charges
}

// try is Env.Try for some of a limit's expressions.
func (c *compiler) try(limit *Limit, times, length int, evaluate func(*expr.Frame, int)) {
	if err := c.Env.Try(times, length, evaluate); err != nil {
		c.Errorf(limit.At, "shorten what reads the response, since it is tried for every status", "%v", err)
	}
}

// listRefusalEnds sets each limit's RefusalIndex. Limits whose refusals look alike share one.
func (c *compiler) listRefusalEnds() {
	refusers := slices.Clone(c.AllLimits)
	if c.BodyTooLarge != nil {
		refusers = append(refusers, c.BodyTooLarge)
	}
	indexes := map[string]int{}
	for _, refuser := range refusers {
		end := c.refusalEndOf(refuser)
		key := fmt.Sprintf("%d %q", end.status, end.outcome.Headers)
		if _, listed := indexes[key]; !listed {
			indexes[key] = len(c.refusalEnds)
			c.refusalEnds = append(c.refusalEnds, end)
		}
		refuser.RefusalIndex = indexes[key]
	}
}

// refusalEndOf returns the status of a limit's refusal, and its headers as they would be for an empty request.
func (c *compiler) refusalEndOf(refuser *Limit) refusalEnd {
	end := refusalEnd{status: refuser.Refusal.Status}
	c.try(refuser, 1, 0, func(frame *expr.Frame, _ int) {
		frame.Subject = expr.Subject{Limit: model.LimitState{Name: refuser.Name}, With: refuser.With}
		for _, header := range refuser.Refusal.Headers {
			text, _ := header.Value.Render(nil, frame)
			rendered := model.Header{Name: header.Name, Value: strings.TrimSpace(string(text))}
			end.outcome.Headers = append(end.outcome.Headers, rendered)
		}
	})
	return end
}
