// Package directory holds what the limiter knows about callers and resources:
// named tables, each from an id to a row of typed attributes.
//
// A table's rows come from two places. File rows are read from YAML or JSON files by Load. Live rows are written
// through the API and kept in the store; package replica copies them into an Overlay, where they hide the file's.
package directory

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// OverridesTable is the name of Directory.Overrides, which no policy can give a table.
const OverridesTable = "@overrides"

// The indexes of the fields of Directory.Overrides.
const (
	OverrideAllow = iota
	OverrideRate
	overrideReason
)

// Directory is one policy's tables.
type Directory struct {
	// Tables are in the order of the schemas that New was given.
	Tables []*Table
	// Overrides gives single callers other limits. It has only live rows.
	Overrides *Table
	// RowChecker returns a check of whether the policy can use a row of a table. It is nil if there is no policy.
	RowChecker func(*Table) func(Row) error
}

// New returns a directory whose tables are empty.
func New(schemas []Schema) *Directory {
	overrides := newTable(Schema{
		Name: OverridesTable,
		Fields: []Field{
			OverrideAllow:  {Name: "allow", Type: Int},
			OverrideRate:   {Name: "rate", Type: Double},
			overrideReason: {Name: "reason", Type: String},
		},
	})
	overrides.liveOnly = true

	d := &Directory{Overrides: overrides}
	for _, schema := range schemas {
		d.Tables = append(d.Tables, newTable(schema))
	}
	return d
}

// Adopt shares the file rows of an older directory, if both declare the same tables, and reports whether it did.
func (d *Directory) Adopt(old *Directory) bool {
	if !slices.EqualFunc(d.Tables, old.Tables, sameSchema) {
		return false
	}
	for i, table := range d.Tables {
		table.file.Store(old.Tables[i].file.Load())
	}
	return true
}

// FileHash is the start of the SHA-256 of each file that the rows came from, with + between them.
// It is "" with no file.
func (d *Directory) FileHash() string {
	if len(d.Tables) == 0 {
		return ""
	}
	return d.Tables[0].file.Load().hash
}

func sameSchema(a, b *Table) bool {
	return a.Name == b.Name && a.Secret == b.Secret && slices.Equal(a.Fields, b.Fields) &&
		maps.Equal(a.Matched, b.Matched)
}

// MayBeSecret reports whether text could be the id of a secret row that has been removed. That is so if there is
// a secret table, the text is neither an address nor a hash, and the directory does not hold it in the clear.
// It may read every row.
func (d *Directory) MayBeSecret(text string) bool {
	if text == "" || isAddress(text) || strings.HasPrefix(text, hashPrefix) {
		return false
	}
	hasSecretTable := slices.ContainsFunc(d.Tables, func(t *Table) bool { return t.Secret })
	return hasSecretTable && !d.hasInClear(text)
}

// isAddress reports whether text is an IP address, or a network such as 2001:db8::/64.
func isAddress(text string) bool {
	host, _, _ := strings.Cut(text, "/")
	_, err := netip.ParseAddr(host)
	return err == nil
}

// hasInClear reports whether text is an id that is not secret, the value of a text field, or an override's caller.
func (d *Directory) hasInClear(text string) bool {
	for _, table := range d.Tables {
		if !table.Secret && table.Find(text).Known() {
			return true
		}
	}
	for _, table := range d.Tables {
		if table.hasInField(text) {
			return true
		}
	}
	return d.Overrides.anyLive(func(r Record) bool { return strings.HasSuffix(r.ID(), ":"+text) })
}

// IsBlock reports whether a row of Overrides allows its caller nothing.
func IsBlock(override Row) bool {
	return override.Has(OverrideAllow) && override.Int(OverrideAllow) <= 0
}

// BlocksAnyone reports whether an override of the named limit is a block. It may read every override.
func (d *Directory) BlocksAnyone(limitName string) bool {
	prefix := limitName + ":"
	return d.Overrides.anyLive(func(r Record) bool {
		return strings.HasPrefix(r.ID(), prefix) && !d.Overrides.live.expired(&r) && IsBlock(d.Overrides.Row(r))
	})
}
