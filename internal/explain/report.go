// Package explain tells a person what a policy makes of one request, which may be written as for curl.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
)

// Report explains one decision: what the policy read of the request, which limits apply, and the answer.
// It is marshalled as JSON, or printed with String.
//
// It holds none of the request's credentials, unless the policy itself puts one in its answer.
type Report struct {
	Domain string    `json:"domain"`
	Time   time.Time `json:"time"`
	// Facts are what the policy reads of the request.
	Facts []Fact `json:"facts"`
	// Values are what the policy works out from the facts: its routes, their captures, and its lets.
	Values []Fact `json:"values"`
	// Unread names the headers that the request has and the policy does not read.
	Unread []string `json:"unread_headers"`
	Limits []Limit  `json:"limits"`

	RefusedBy string           `json:"refused_by,omitempty"`
	Decision  jsonapi.Decision `json:"decision"`
	Notes     []string         `json:"notes"`
}

// Fact is one named value.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Limit says how a limit applies to the request, or why it does not.
type Limit struct {
	Name string `json:"name"`
	// Line is where the policy's file defines the limit.
	Line    int  `json:"line,omitzero"`
	Applies bool `json:"applies"`
	// Reason says why the limit does not apply. The fields below it are set only if it does.
	Reason string `json:"reason,omitempty"`

	// Kind is a phrase such as "a clock window".
	Kind string `json:"kind,omitempty"`
	// Per has each expression that the limit counts per, with the caller's value as it is stored.
	Per   []Fact `json:"per,omitempty"`
	Allow int64  `json:"allow,omitzero"`
	Cost  int64  `json:"cost,omitzero"`
	// PauseMillis is the length of a cooldown or a penalty.
	PauseMillis int64 `json:"pause_ms,omitzero"`
	// Alternative is set if the limit counts only when another has no room.
	Alternative bool `json:"alternative,omitzero"`
	Shadow      bool `json:"shadow,omitzero"`
	// State is nil if the decision says nothing of the limit, as for a penalty that is not in force.
	State *State `json:"state,omitzero"`
}

// State is where the caller stands in a limit after the decision.
type State struct {
	// Unlimited is set for a meter, whose Limit and Remaining mean nothing.
	Unlimited bool  `json:"unlimited,omitzero"`
	Limit     int64 `json:"limit"`
	Remaining int64 `json:"remaining"`
	// ResetAfter is in seconds.
	ResetAfter float64 `json:"reset_after"`
	// Full is set if the limit had no room for the request.
	Full bool `json:"full"`
}

// New explains the decision that a policy made on a request at now, which is in Unix milliseconds.
// The report shares the decision's memory, so the decision must not be reused while the report is.
func New(policy *loader.Policy, req *model.Request, now int64, decision *model.Decision) (*Report, error) {
	report := &Report{Domain: policy.Domain, Time: time.UnixMilli(now).UTC(), RefusedBy: decision.RefusedBy}
	report.Decision.Set(decision)
	report.addDecisionNotes(decision.Notes)
	report.checkHost(policy.Planner.Needs().Hosts, req.Host)

	if policy.Own == nil {
		report.addDescriptorLimits(decision.Limits)
		return report, nil
	}

	explanation, err := policy.Own.Explain(req, now)
	if err != nil {
		return nil, err
	}
	report.addLimits(explanation, decision.Limits)
	if err := report.addFactsAndValues(policy.Own, req, now, explanation.Values); err != nil {
		return nil, err
	}
	return report, nil
}

func (r *Report) addNote(text string) {
	r.Notes = append(r.Notes, text)
}

func (r *Report) addDecisionNotes(notes []model.Note) {
	for _, note := range notes {
		if note.Limit == "" {
			r.addNote(note.Text)
		} else {
			r.addNote(note.Limit + ": " + note.Text)
		}
	}
}

// checkHost adds a note if the policy lists its hosts, and the request's is not among them.
func (r *Report) checkHost(policyHosts []string, host string) {
	if len(policyHosts) > 0 && host != "" && !model.MatchHost(policyHosts, host) {
		r.addNote("Envoy would not ask this policy about this host; its hosts are " + strings.Join(policyHosts, ", "))
	}
}

// addDescriptorLimits lists the limits of a policy in envoyproxy/ratelimit's language, from the decision alone.
func (r *Report) addDescriptorLimits(states []model.LimitState) {
	r.addNote("in envoyproxy/ratelimit's language, only the limits that apply are known")
	for _, state := range states {
		r.Limits = append(r.Limits, Limit{
			Name:    state.Name,
			Applies: true,
			Kind:    fmt.Sprintf("descriptor %d", state.Descriptor+1),
			Allow:   state.Allowance,
			Shadow:  state.Shadow,
			State:   newState(state),
		})
	}
}

// addLimits lists the limits of a policy in Turnike's language, each with its state from the decision.
func (r *Report) addLimits(explanation *planner.Explanation, states []model.LimitState) {
	// A limit that applies to several descriptors comes once for each, in both lists. So each state is used only once.
	unused := slices.Clone(states)

	for _, explained := range explanation.Limits {
		limit := newLimit(&explained)
		if !limit.Applies && limit.Reason == "" && explanation.Rejection != "" {
			limit.Reason = "the request gets " + explanation.Rejection + " first"
		}

		i := slices.IndexFunc(unused, func(state model.LimitState) bool { return state.Name == limit.Name })
		if i >= 0 {
			limit.State = newState(unused[i])
			unused = slices.Delete(unused, i, i+1)
		}
		r.Limits = append(r.Limits, limit)
	}
}

func newLimit(explained *planner.LimitExplanation) Limit {
	limit := Limit{
		Name:        explained.Name,
		Line:        explained.Line,
		Applies:     explained.Kind != "",
		Reason:      explained.Reason,
		Kind:        explained.Kind,
		Allow:       explained.Allow,
		Cost:        explained.Cost,
		PauseMillis: explained.Pause,
		Alternative: explained.Alternative,
		Shadow:      explained.Shadow,
	}
	for i := range min(len(explained.Per), len(explained.Caller)) {
		limit.Per = append(limit.Per, Fact{Name: explained.Per[i], Value: explained.Caller[i]})
	}
	return limit
}

func newState(state model.LimitState) *State {
	const millisPerSecond = 1000
	return &State{
		Limit:      state.Allowance,
		Remaining:  state.Remaining,
		ResetAfter: float64(state.ResetAfter) / millisPerSecond,
		Full:       state.NoRoom,
		Unlimited:  state.Unlimited,
	}
}
