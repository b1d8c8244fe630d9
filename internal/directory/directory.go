// Package directory holds what the limiter knows about callers and resources:
// named tables, each from an id to a row of typed attributes.
package directory

import (
	"crypto/sha256"
	"encoding/hex"
	"sync/atomic"
)

// Type is the type of a field.
type Type uint8

// The types, which TypeNames spells as a policy does.
const (
	String Type = iota
	Int
	Double
	Bool
	// List is a list of strings.
	List
	// Date is text that holds a date (2026-01-31) or an RFC 3339 time.
	Date
)

// TypeNames is indexed by Type.
var TypeNames = []string{"string", "int", "double", "bool", "list", "date"}

// Field is one attribute that a table's rows may have.
type Field struct {
	Name string
	Type Type
}

// Schema is a policy's declaration of one table.
type Schema struct {
	Name string
	// Secret ids are credentials, and are only ever kept as hashes.
	Secret bool
	Fields []Field
}

// Directory is one policy's tables.
type Directory struct {
	Tables []*Table
}

// New returns a directory whose tables are empty.
func New(schemas []Schema) *Directory {
	d := &Directory{}
	for _, schema := range schemas {
		t := &Table{Schema: schema}
		t.rows.Store(&map[string]Row{})
		d.Tables = append(d.Tables, t)
	}
	return d
}

// Table is safe for concurrent use, and a look-up never waits.
type Table struct {
	Schema
	// rows is keyed by id or, in a secret table, by the id's SHA-256 as 32 raw bytes.
	rows atomic.Pointer[map[string]Row]
}

// Find returns the row of an id as a client presents it. A hash is never a credential.
func (t *Table) Find(id string) Row {
	if id == "" {
		return Row{}
	}
	if t.Secret {
		digest := sha256.Sum256([]byte(id))
		return (*t.rows.Load())[string(digest[:])]
	}
	return (*t.rows.Load())[id]
}

// ID returns a row's id in a form that is safe to store and show: "sha256:<hex>" if it is secret.
func (t *Table) ID(r Row) string {
	if t.Secret && r.Known() {
		return "sha256:" + hex.EncodeToString([]byte(r.key()))
	}
	return r.key()
}

// Len is the number of rows.
func (t *Table) Len() int { return len(*t.rows.Load()) }
