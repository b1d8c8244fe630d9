package expr

import (
	"math"

	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// BoolOrDefault reads a condition that a policy may leave out. If e is nil, it returns ifUnset.
// If e fails, it returns false with the error.
func (e *Expr) BoolOrDefault(f *Frame, ifUnset bool) (bool, error) {
	if e == nil {
		return ifUnset, nil
	}
	return e.Bool(f)
}

// AlwaysTrue reports whether a condition is the constant true. It is false if e is nil.
func (e *Expr) AlwaysTrue() bool {
	if e == nil || !e.Constant() {
		return false
	}
	value, _ := e.Bool(nil)
	return value
}

// NonNegativeInt reads a whole number, and clamps it to what a store can hold: 0 to step.Max.
func (e *Expr) NonNegativeInt(f *Frame) (n int64, ok bool, err error) {
	n, ok, err = e.Int(f)
	return min(max(n, 0), step.Max), ok, err
}

// Millis reads a number of seconds, and returns it in milliseconds, rounded up and at most window.Longest.
func (e *Expr) Millis(f *Frame) (n int64, ok bool, err error) {
	// As a float, 1.1 seconds is slightly over 1100 ms, and must not round up to 1101.
	const floatError = 1e-6

	seconds, ok, err := e.Float(f)
	millis := math.Ceil(seconds*window.Second - floatError)
	return int64(min(max(millis, 0), window.Longest)), ok, err
}
