package expr

// A reading is a copy of a request's frame, with the path or the method that an upstream may take the request to have.
// In a reading no test of the path is ambiguous. It has lets and a bound on work of its own.

// readings holds those of one request. Each is made when it is first needed.
type readings struct {
	asSent *Frame
	// others is valid once hasOthers is set.
	others    []*Frame
	hasOthers bool
}

// AsSent returns the reading that has the path as the client spelt it, in f's present scope.
func (f *Frame) AsSent() *Frame {
	if f.readings.asSent == nil {
		f.readings.asSent = f.newReading(f.Match.Segments)
	}
	f.readings.asSent.Scope = f.Scope
	return f.readings.asSent
}

// withMethod returns a new reading, in which the request has another method.
func (f *Frame) withMethod(method string) *Frame {
	reading := f.newReading(f.Match.Segments)
	reading.Method = method
	return reading
}

// otherReadings returns a reading for each other path that an upstream may take the request's for.
func (f *Frame) otherReadings() []*Frame {
	if !f.readings.hasOthers {
		f.readings.hasOthers = true
		for _, segments := range f.routes.OtherReadings(&f.Match) {
			f.readings.others = append(f.readings.others, f.newReading(segments))
		}
	}
	return f.readings.others
}

func (f *Frame) newReading(segments []string) *Frame {
	reading := *f
	reading.isReading = true
	reading.Match.Segments = segments
	reading.cachedLets = make([]cachedLet, len(f.cachedLets))
	reading.ForgetLets()
	return &reading
}
