package step

import "math"

// State is what a store keeps for a cell. The zero value is empty.
//
//	kind     Time               Used               Extra
//	Counter  the window's end   its count
//	Sliding  the window's end   its count          the count of the window before
//	Bucket   when it was read   parts not drained  parts to a token
//	Leases                      live leases
//
// Products that can pass Max are worked out in float64, operation for operation
// as the Redis script does, so that both round alike.
type State struct{ Time, Used, Extra int64 }

// at returns a stored state as it stands at now.
func (c *Cell) at(s State, now int64) State {
	switch c.Kind {
	case Counter:
		if s.Time <= now {
			return State{}
		}
	case Sliding:
		if s.Time > now {
			return s
		}
		if s.Time+c.Span == c.End {
			return State{Time: c.End, Extra: s.Used}
		}
		return State{Time: c.End}
	case Bucket:
		if s.Used > 0 && s.Extra != c.Scale {
			tokens, parts := s.Used/s.Extra, s.Used%s.Extra
			s.Used = bounded(float64(float64(tokens)*float64(c.Scale)) + math.Ceil(ratio(parts, c.Scale, s.Extra)))
		}
		if now > s.Time {
			s.Used -= min(s.Used, bounded(float64(now-s.Time)*float64(c.Rate)))
			s.Time = now
		}
		s.Extra = c.Scale
	case Leases:
	}
	return s
}

// Use is how much of a limit a state takes up at now.
func (c *Cell) Use(s State, now int64) int64 {
	if c.Kind == Sliding {
		return min(s.Used+bounded(math.Ceil(ratio(s.Extra, min(s.Time-now, c.Span), c.Span))), Max)
	}
	return s.Used
}

// Wait is the time from now until Use is at most room, which it exceeds now.
// A room below 0 never comes; the wait is then until the cell is empty.
func (c *Cell) Wait(s State, room, now int64) int64 {
	room = max(room, 0)
	switch c.Kind {
	case Counter:
		if s.Time == 0 {
			return max(c.End-now, 0)
		}
		return s.Time - now
	case Sliding:
		if s.Used > room {
			return s.Time + c.Span - bounded(math.Floor(ratio(room, c.Span, s.Used))) - now
		}
		if s.Extra == 0 {
			return s.Time - now
		}
		return s.Time - bounded(math.Floor(ratio(room-s.Used, c.Span, s.Extra))) - now
	case Bucket:
		return min(s.Time-now+bounded(math.Ceil(ratio(s.Used-room, 1, c.Rate))), Max)
	default:
		return 0
	}
}

// Expiry is the time from which a changed state reads as empty, so that a store may forget it.
func (c *Cell) Expiry(s State) int64 {
	switch c.Kind {
	case Sliding:
		return s.Time + c.Span
	case Bucket:
		return min(s.Time+c.Wait(s, 0, s.Time), Max)
	default:
		return s.Time
	}
}

func ratio(a, mul, div int64) float64 { return float64(a) * float64(mul) / float64(div) }

func bounded(x float64) int64 { return int64(min(x, Max)) }
