package jsonapi

import "github.com/turnike/turnike/internal/model"

const millisPerSecond = 1000

// Decision is the answer to a Request. Only a refusal has a Status and a Body.
type Decision struct {
	Allowed bool `json:"allowed"`
	// Delay is how many seconds an allowed request must wait for its turn.
	Delay           float64  `json:"delay,omitzero"`
	Status          int      `json:"status,omitzero"`
	Headers         Headers  `json:"headers"`
	Body            *string  `json:"body,omitzero"`
	UpstreamHeaders Headers  `json:"upstream_headers"`
	UpstreamBody    string   `json:"upstream_body,omitzero"`
	Limits          []Limit  `json:"limits"`
	Shadowed        []string `json:"shadowed,omitempty"`
}

// Limit is the state of a limit that applied to the request. Limits in shadow mode are left out, since a client
// must not learn of them.
type Limit struct {
	Name      string `json:"name"`
	Limit     int64  `json:"limit"`
	Remaining int64  `json:"remaining"`
	// ResetAfter is in seconds.
	ResetAfter float64 `json:"reset_after"`
}

// Set fills d from the engine's decision. It shares that decision's memory, so encode d before the decision is reused.
func (d *Decision) Set(from *model.Decision) {
	*d = Decision{
		Allowed:         from.Allowed,
		Delay:           float64(from.Delay) / millisPerSecond,
		Headers:         Headers(from.Headers),
		UpstreamHeaders: Headers(from.UpstreamHeaders),
		UpstreamBody:    from.UpstreamBody,
		Limits:          d.Limits[:0],
		Shadowed:        from.Shadowed,
	}
	if !from.Allowed {
		d.Status = from.Status
		d.Body = &from.Body
	}

	for _, state := range from.Limits {
		if !state.Visible() {
			continue
		}
		d.Limits = append(d.Limits, Limit{
			Name:       state.Name,
			Limit:      state.Allowance,
			Remaining:  state.Remaining,
			ResetAfter: float64(state.ResetAfter) / millisPerSecond,
		})
	}
}
