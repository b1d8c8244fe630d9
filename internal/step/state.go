package step

import "math"

// State is what a store keeps for a cell. The zero value is an empty cell. The fields' meanings depend on the kind:
//
//	Kind     Time                       Used                        Extra
//	Counter  the window's end           the window's count          -
//	Sliding  the current window's end   the current window's count  the previous window's count
//	Bucket   when it last refilled      parts not yet regained      the Scale that Used is counted in
//	Leases   -                          the unexpired leases        -
//
// The methods of Cell that take a State only calculate, and change nothing. Use and Wait expect a state that is up to
// date at now, such as one from a Result.
type State struct{ Time, Used, Extra int64 }

// advance returns a stored state as it stands at now.
func (c *Cell) advance(s State, now int64) State {
	switch c.Kind {
	case Counter:
		if s.Time <= now {
			return State{}
		}
		return s
	case Sliding:
		return c.advanceSliding(s, now)
	case Bucket:
		return c.advanceBucket(s, now)
	default:
		return s // The store has already left out the expired leases.
	}
}

// Plus returns a stored state as it stands at now, with n added to it.
func (c *Cell) Plus(s State, n, now int64) State {
	sum := CellResult{State: c.advance(s, now)}
	sum.add(c.Kind, n, c.End)
	return sum.State
}

// advanceSliding moves a sliding counter on to the current window, if the stored window has ended.
func (c *Cell) advanceSliding(s State, now int64) State {
	if s.Time > now {
		return s
	}
	if s.Time+c.WindowLength == c.End {
		return State{Time: c.End, Extra: s.Used} // The stored window is now the previous one.
	}
	return State{Time: c.End}
}

// advanceBucket refills a bucket for the time that has passed. A clock that is behind the state's refills nothing.
func (c *Cell) advanceBucket(s State, now int64) State {
	if s.Used > 0 && s.Extra != c.Scale {
		s.Used = Rescale(s.Used, s.Extra, c.Scale) // The policy's rate has changed since the state was saved.
	}
	s.Extra = c.Scale

	if now > s.Time {
		elapsed := now - s.Time
		regained := toInt(float64(elapsed) * float64(c.Rate))
		s.Used -= min(s.Used, regained)
		s.Time = now
	}
	return s
}

// Use returns how much of a limit the state takes up at now.
func (c *Cell) Use(s State, now int64) int64 {
	if c.Kind != Sliding {
		return s.Used
	}
	// The previous window counts in proportion to how much of it lies within the last WindowLength milliseconds.
	overlap := min(s.Time-now, c.WindowLength)
	previous := mulDivCeil(s.Extra, overlap, c.WindowLength)
	return min(s.Used+previous, Max)
}

// Wait returns how long from now the use takes to fall to maxUse. A negative maxUse counts as 0.
// At now the use must be above maxUse, unless the cell is an empty counter or sliding counter. The wait is then until
// the window's end.
func (c *Cell) Wait(s State, maxUse, now int64) int64 {
	maxUse = max(maxUse, 0)
	switch c.Kind {
	case Counter:
		if s.Time == 0 {
			return max(c.End-now, 0) // No window is open, so wait for the one that would have opened.
		}
		return s.Time - now
	case Sliding:
		return c.slidingFallsTo(s, maxUse) - now
	case Bucket:
		refillTime := mulDivCeil(s.Used-maxUse, 1, c.Rate)
		return min(s.Time+refillTime-now, Max)
	default:
		return 0 // For leases, the test gives the wait.
	}
}

// slidingFallsTo returns the time at which a sliding counter's use falls to maxUse.
func (c *Cell) slidingFallsTo(s State, maxUse int64) int64 {
	if s.Used > maxUse {
		// The current count is too high by itself. It fades during the next window.
		nextEnd := s.Time + c.WindowLength
		return nextEnd - mulDivFloor(maxUse, c.WindowLength, s.Used)
	}
	if s.Extra == 0 {
		return s.Time // Nothing is fading, so the test's Need must be above its Capacity. Wait for the window's end.
	}
	// The previous count must fade until it fits beside the current one.
	return s.Time - mulDivFloor(maxUse-s.Used, c.WindowLength, s.Extra)
}

// Expiry returns the time from which s reads as empty, so that a store may drop it. The state must come from a Result,
// and the cell must not be a Leases cell.
func (c *Cell) Expiry(s State) int64 {
	switch c.Kind {
	case Sliding:
		return s.Time + c.WindowLength
	case Bucket:
		refillTime := c.Wait(s, 0, s.Time)
		return min(s.Time+refillTime, Max)
	default:
		return s.Time
	}
}

// A product of two numbers can exceed Max. The functions below therefore calculate in float64, with the same
// operations in the same order as run.lua, so that Go and Redis round alike.

// Rescale converts a bucket's parts from one scale to another, and rounds up.
func Rescale(parts, oldScale, newScale int64) int64 {
	tokens := parts / oldScale
	remainder := parts % oldScale

	// The outer conversion stops the compiler from fusing this product with the sum below, which rounds differently.
	whole := float64(float64(tokens) * float64(newScale))
	fraction := math.Ceil(mulDiv(remainder, newScale, oldScale))
	return toInt(whole + fraction)
}

func mulDiv(n, mul, div int64) float64 { return float64(n) * float64(mul) / float64(div) }

func mulDivCeil(n, mul, div int64) int64 { return toInt(math.Ceil(mulDiv(n, mul, div))) }

func mulDivFloor(n, mul, div int64) int64 { return toInt(math.Floor(mulDiv(n, mul, div))) }

// toInt converts a whole number to an int64 of at most Max.
func toInt(x float64) int64 { return int64(min(x, Max)) }

// clamp returns the number between 0 and Max that is nearest to n.
func clamp(n int64) int64 { return min(max(n, 0), Max) }
