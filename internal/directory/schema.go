package directory

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// Type is the type of a field.
type Type uint8

// The types. Their numbers are stored in live rows, so they cannot change.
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

// TypeNames spells each Type as a policy does.
var TypeNames = []string{String: "string", Int: "int", Double: "double", Bool: "bool", List: "list", Date: "date"}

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
	// Matched has the names of the fields that the policy compares, looks up or counts per. It only shows the others.
	Matched map[string]bool
}

// fieldIndex returns -1 if the schema has no such field.
func (s *Schema) fieldIndex(name string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

// hashPrefix starts a secret id that is given by its hash, as "sha256:<hex>".
const hashPrefix = "sha256:"

// idDigest is the SHA-256 of an id.
type idDigest = [sha256.Size]byte

// hashID allocates nothing for an id of usual length.
func hashID(id string) idDigest {
	var buffer [128]byte
	return sha256.Sum256(append(buffer[:0], id...))
}

// checkID refuses an id that no request could match.
func checkID(id string) error {
	if id == "" {
		return errors.New("an id is empty")
	}
	if strings.TrimSpace(id) != id {
		return errors.New("an id has white space at its start or end")
	}
	return nil
}

// digest returns the hash of an id as an operator writes it: in the clear or, in a secret table, as "sha256:<hex>".
func (s *Schema) digest(id string) (idDigest, error) {
	if err := checkID(id); err != nil {
		return hashID(id), err
	}

	isHash := len(id) >= len(hashPrefix) && strings.EqualFold(id[:len(hashPrefix)], hashPrefix)
	if !s.Secret || !isHash {
		return hashID(id), nil
	}
	decoded, err := hex.DecodeString(id[len(hashPrefix):])
	if err != nil || len(decoded) != sha256.Size {
		return hashID(id), errors.New("an id that starts with sha256: must go on with 64 hex digits")
	}
	return idDigest(decoded), nil
}

// appendKey appends the chunk that a file row starts with: the id or, in a secret table, its digest.
func (s *Schema) appendKey(packed []byte, id string) ([]byte, error) {
	if err := checkNewID(id); err != nil {
		return packed, err
	}
	if !s.Secret {
		return appendChunk(packed, id), nil
	}
	digest, err := s.digest(id)
	return appendChunk(packed, digest[:]), err
}
