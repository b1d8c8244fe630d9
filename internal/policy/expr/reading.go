package expr

import (
	"net/http"
	"slices"

	"github.com/turnike/turnike/internal/policy/route"
)

// A reading is a copy of a request's frame, with the path or the method that an upstream may take the request to have.
// In a reading no test is ambiguous. It has lets and a bound on work of its own.

// readings holds those of one request. Each is made when it is first needed.
type readings struct {
	asSent *Frame
	// letsAsGet caches the lets of a HEAD request that is taken for a GET.
	letsAsGet []cachedLet
	// Each of these lists is valid once its bool is set.
	paths, methods       []*Frame
	hasPaths, hasMethods bool
}

// AsSent returns the reading that has the path as the client spelt it, in f's present scope.
func (f *Frame) AsSent() *Frame {
	if f.readings.asSent == nil {
		f.readings.asSent = f.newReading(f.Match.Segments)
	}
	f.readings.asSent.Scope = f.Scope
	return f.readings.asSent
}

// methodReadings returns a reading for each other method that the request names, as in "?_method=DELETE".
func (f *Frame) methodReadings() []*Frame {
	if !f.readings.hasMethods && f.Request != nil {
		f.readings.hasMethods = true
		methods := route.OverridingMethods(f.Request)
		if slices.Contains(methods, http.MethodHead) {
			methods = append(methods, http.MethodGet) // GET includes HEAD.
		}
		for _, method := range methods {
			f.readings.methods = append(f.readings.methods, f.withMethod(method))
		}
	}
	return f.readings.methods
}

// withMethod returns a new reading, in which the request has another method.
func (f *Frame) withMethod(method string) *Frame {
	reading := f.newReading(f.Match.Segments)
	reading.Method = method
	return reading
}

// pathReadings returns a reading for each other path that an upstream may take the request's for.
func (f *Frame) pathReadings() []*Frame {
	if !f.readings.hasPaths {
		f.readings.hasPaths = true
		for _, segments := range f.routes.OtherReadings(&f.Match) {
			f.readings.paths = append(f.readings.paths, f.newReading(segments))
		}
	}
	return f.readings.paths
}

func (f *Frame) newReading(segments []string) *Frame {
	reading := *f
	reading.isReading = true
	reading.Match.Segments = segments
	reading.cachedLets = make([]cachedLet, len(f.cachedLets))
	reading.ForgetLets()
	return &reading
}
