package expr

import (
	"slices"

	"github.com/turnike/turnike/internal/directory"
)

// Dependencies lists some of what an expression reads, whether by itself or through a let.
type Dependencies struct {
	// Captures are the names that it reads as params.NAME. Their values depend on Scope.Route.
	Captures []string
	// Entries is set if it reads a descriptor's entry. Its value depends on Scope.Descriptor.
	Entries bool
	// ContentLength and BytesReceived are set if it reads content_length and response.bytes_received.
	ContentLength, BytesReceived bool
	// ResponsePaths are the paths that it reads in response.body, without those that only lead to them. No let has any.
	ResponsePaths []string
	// Now is set if it reads the time.
	Now bool
	// CanBeAmbiguous is set if it can fail with ErrAmbiguousPath.
	CanBeAmbiguous bool
	// TestsGet and TestsHead are set if it looks for those in the method.
	TestsGet, TestsHead bool
	// References are those that it follows without a test for the row.
	References []Reference
}

// Reference is a field whose value is looked up in a table, as in plans[org.plan].
type Reference struct {
	From Column
	To   *directory.Table
}

func (d *Dependencies) addReference(reference Reference) {
	if !slices.Contains(d.References, reference) {
		d.References = append(d.References, reference)
	}
}

func (d *Dependencies) add(other Dependencies) {
	d.Captures = sortedUnion(d.Captures, other.Captures)
	d.Now = d.Now || other.Now
	d.CanBeAmbiguous = d.CanBeAmbiguous || other.CanBeAmbiguous
	d.TestsGet = d.TestsGet || other.TestsGet
	d.TestsHead = d.TestsHead || other.TestsHead
	d.Entries = d.Entries || other.Entries
	d.ContentLength = d.ContentLength || other.ContentLength
	d.BytesReceived = d.BytesReceived || other.BytesReceived
	for _, reference := range other.References {
		d.addReference(reference)
	}
}

// scopeIn returns the parts of a frame's scope that can change the expression's value.
func (d *Dependencies) scopeIn(f *Frame) Scope {
	var scope Scope
	if len(d.Captures) > 0 && len(f.Match.Routes) > 1 {
		scope.Route = f.Scope.Route
	}
	if d.Entries {
		scope.Descriptor = f.Scope.Descriptor
	}
	return scope
}
