package policytest

import (
	"time"

	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// maxSteps bounds a test, with its repeats written out.
const maxSteps = 1_000_000

// step is one item of a test's `steps`. It runs so many times, and the clock moves on by wait after each.
type step struct {
	at    yamlsrc.Value
	times int
	wait  window.Period

	// At most one of these is set, and says what the step does. With none, the step only waits.
	rows    []rowWrite
	until   time.Time
	release string
	credit  *creditSpec
	request *request
	steps   []step

	// limit goes with release, and may be empty.
	limit string
	// expect goes with request, and may be nil.
	expect *expectation
}

// steps builds a list of steps. inherited is what the file, the test and any outer steps say of their requests.
func (b *builder) steps(specs []stepSpec, inherited request) []step {
	var steps []step
	for i := range specs {
		steps = append(steps, b.step(&specs[i], inherited))
	}
	return steps
}

func (b *builder) step(spec *stepSpec, inherited request) step {
	s := step{
		at:      spec.At,
		times:   spec.Times.Int(1),
		wait:    b.period(spec.Every),
		until:   b.time(spec.Until, time.Time{}),
		release: spec.Release.Text(),
		limit:   spec.Limit.Text(),
		credit:  spec.Credit,
		rows:    b.rowWrites(spec.Directory),
	}
	req := b.request(inherited, &spec.requestSpec)

	switch {
	case spec.countActions() == 0:
		s.request = &req
		s.expect = b.expectation(spec.Expect)
		b.checkRequest(spec, &req)
	case spec.doesSeveralThings():
		b.file.Errorf(spec.At,
			"a step is a request, or has one of `wait`, `until`, `release`, `credit`, `directory` and `steps`; split it",
			"this step does several things")
	case spec.Limit.Set() && !spec.Release.Set():
		b.file.Errorf(spec.Limit, "to check which limit refuses, use `expect`", "`limit` goes only with `release`")
	case spec.Wait.Set():
		s.wait = b.period(spec.Wait)
	case spec.Release.Set():
		if s.release == "" || b.policy.Planner.LongestReleaseTimeout() == 0 {
			b.file.Errorf(spec.Release, "it takes an id that an `open` limit read with `release`",
				"this cannot release anything")
		}
	case spec.Credit != nil:
		b.checkLimitName(spec.Credit.Limit)
	case spec.Steps != nil:
		s.steps = b.steps(spec.Steps, req)
	}
	return s
}

// countActions counts the keys that make a step something other than a request.
func (s *stepSpec) countActions() int {
	count := 0
	actions := []bool{s.Wait.Set(), s.Until.Set(), s.Release.Set(), s.Credit != nil, s.Directory.Set(), s.Steps != nil}
	for _, written := range actions {
		if written {
			count++
		}
	}
	return count
}

// doesSeveralThings reports whether a step that is not a request has keys that do not go with its action.
func (s *stepSpec) doesSeveralThings() bool {
	// Only `steps` may come with a request's keys, which it hands down.
	hasRequest := s.Expect.Set() || (s.Steps == nil && !s.isEmpty())
	waitsTwice := s.Wait.Set() && s.Every.Set()
	return s.countActions() > 1 || hasRequest || waitsTwice
}

// countRuns counts steps with their repeats written out. It stops just above maxSteps, so it cannot overflow.
func countRuns(steps []step) int {
	count := 0
	for _, s := range steps {
		perRepeat := max(countRuns(s.steps), 1)
		count = min(count+s.times*perRepeat, maxSteps+1)
	}
	return count
}
