package auth

// Grant says who a client is, and what it may do.
type Grant struct {
	Name   string
	Scopes Scopes
}

// Scopes is a set of permissions, with a bit for each.
type Scopes uint8

// The scopes.
const (
	ScopeCheck     Scopes = 1 << iota // Have requests decided, settled and released.
	ScopeRead                         // Read usage, overrides and rows.
	ScopeDirectory                    // Read and write rows.
	ScopeAdmin                        // Change usage and overrides. It implies all the others.

	AllScopes = ScopeCheck | ScopeRead | ScopeDirectory | ScopeAdmin
)

// scopeNames has the name of the scope 1<<i at index i.
var scopeNames = []string{"check", "read", "directory", "admin"}

// Names lists the scopes as a file of tokens spells them.
func (s Scopes) Names() []string {
	var names []string
	for i, name := range scopeNames {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}
