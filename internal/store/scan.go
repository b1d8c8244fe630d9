package store

import "context"

// Scanner lists a domain's cells, for operators. It is off the decisions' path, and does not hold them up.
type Scanner interface {
	// Scan calls visit with the key of each cell that starts with prefix, and stops at visit's first error.
	// Cells that exist throughout come at least once; some may come twice, or be empty by now.
	// Visit may run programs.
	Scan(ctx context.Context, domain, prefix string, visit func(partition uint8, key string) error) error
}
