// Package usagefile has the columns of a file of counts, as an export writes it, and imports such a file.
package usagefile

import (
	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/sheet"
)

// The indexes of Columns.
const (
	ColumnLimit = iota
	ColumnKind
	ColumnCaller
	ColumnUsed
	ColumnAllow
	ColumnOverridden
	ColumnResetAt
)

// Columns are the columns of an export, named as in the HTTP API. An import ignores allow and overridden.
var Columns = []sheet.Column{
	ColumnLimit:      {Name: "limit", Required: true},
	ColumnKind:       {Name: "kind"},
	ColumnCaller:     {Name: "caller", Type: directory.List, IsID: true},
	ColumnUsed:       {Name: "used", Type: directory.Int, Required: true},
	ColumnAllow:      {Name: "allow"},
	ColumnOverridden: {Name: "overridden"},
	ColumnResetAt:    {Name: "reset_at", Type: directory.Date},
}
