package expr

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/common/operators"
)

// mentions is what a policy's expressions and selectors name. A recording keeps these parts of a request, and leaves
// out or hides the rest.
type mentions struct {
	// strings has every string literal, and every value that a selector looks for in a descriptor.
	strings map[string]bool

	queryKeys, entryKeys, jsonKeys map[string]bool
	// jsonValueKeys are the keys on the way to each JSON value whose text or number is read. "" is a whole body.
	jsonValueKeys map[string]bool
	// These have the response headers that an expression looks inside, and those that it turns into a number.
	inspectedHeaders, convertedHeaders map[string]bool
	// jsonText is set if an expression calls text() on a JSON value.
	jsonText bool
	// digested are the arguments of digest() that hold a client's text and can decide a limit.
	digested []*Expr

	// literals is the result of Env.Words, made when it is first asked for.
	literals     map[string]bool
	literalsOnce sync.Once
}

func newMentions() mentions {
	return mentions{
		strings:   map[string]bool{},
		queryKeys: map[string]bool{},
		entryKeys: map[string]bool{},
		jsonKeys:  map[string]bool{},

		jsonValueKeys:    map[string]bool{},
		inspectedHeaders: map[string]bool{},
		convertedHeaders: map[string]bool{},
	}
}

// Names notes that a selector looks for a descriptor entry with a key and a value.
func (e *Env) Names(entryKey, value string) {
	e.mentions.entryKeys[entryKey] = true
	e.mentions.strings[value] = true
}

// Reads lists, sorted, the parts of a request that a recording keeps only because the policy reads them: "query.KEY",
// "entry.KEY", "json.KEY", and "json" for the text of JSON strings. Users' recordings hold these names.
func (e *Env) Reads() []string {
	var parts []string
	for key := range e.mentions.queryKeys {
		parts = append(parts, "query."+key)
	}
	for key := range e.mentions.entryKeys {
		parts = append(parts, "entry."+key)
	}
	for key := range e.mentions.jsonKeys {
		parts = append(parts, "json."+key)
	}
	if e.mentions.jsonText {
		parts = append(parts, "json")
	}
	slices.Sort(parts)
	return parts
}

// ReadsQuery reports whether the policy reads a query parameter.
func (e *Env) ReadsQuery(key string) bool { return e.mentions.queryKeys[key] }

// ReadsEntry reports whether the policy reads a descriptor entry.
func (e *Env) ReadsEntry(key string) bool { return e.mentions.entryKeys[key] }

// ReadsJSONKey reports whether the policy reads a key of any JSON object, at any depth and in any letter case.
func (e *Env) ReadsJSONKey(key string) bool {
	for known := range e.mentions.jsonKeys {
		if strings.EqualFold(known, key) {
			return true
		}
	}
	return false
}

// ReadsJSONValue reports whether the policy may read the text or the number under a key, and not only its length.
func (e *Env) ReadsJSONValue(key string) bool { return e.mentions.jsonValueKeys[key] }

// InspectsResponseHeader reports whether the policy looks inside the text of a response header, as startsWith does.
func (e *Env) InspectsResponseHeader(name string) bool { return e.mentions.inspectedHeaders[name] }

// ConvertsResponseHeader reports whether the policy turns a response header into a number.
func (e *Env) ConvertsResponseHeader(name string) bool { return e.mentions.convertedHeaders[name] }

// mentionCall notes what a call reads of its arguments.
func (c *compiler) mentionCall(function string, args []*Expr) {
	read := originOf(args...)
	switch function {
	case "text", "number", "integer":
		if len(read.Keys) == 0 {
			c.env.mentions.jsonValueKeys[""] = true
		}
		for _, key := range read.Keys {
			c.env.mentions.jsonValueKeys[key] = true
		}
	case operators.Equals, operators.NotEquals, operators.In, "string", "size":
		// These take the text whole.
	case "int", "uint", "double":
		for _, name := range read.ResponseHeaders {
			c.env.mentions.convertedHeaders[name] = true
		}
	default:
		for _, arg := range args {
			if !arg.Is(String) {
				continue
			}
			for _, name := range arg.ResponseHeaders {
				c.env.mentions.inspectedHeaders[name] = true
			}
		}
	}
}

// Digested lists the expressions on a client's text that the policy passes to digest() while it decides.
func (e *Env) Digested() []*Expr { return e.mentions.digested }

// Knows says what text is to the policy. It is secret if it finds a row in a secret table. It is public if it finds a
// row in any other table, or if it is a string in the policy. It can be both.
func (e *Env) Knows(text string) (secret, public bool) {
	public = e.mentions.strings[text]
	for _, table := range e.Tables {
		if !table.Find(text).Known() {
			continue
		}
		if table.Secret {
			secret = true
		} else {
			public = true
		}
	}
	return secret, public
}

// Words returns the set of all text that the policy spells out: the segments of its routes, its strings, and the parts
// of those strings between slashes. The caller must not change the set.
func (e *Env) Words() map[string]bool {
	e.mentions.literalsOnce.Do(func() {
		literals := maps.Clone(e.mentions.strings)
		for _, segment := range e.Routes.Literals() {
			literals[segment] = true
		}
		for text := range e.mentions.strings {
			for part := range strings.SplitSeq(text, "/") {
				literals[part] = true
			}
		}
		e.mentions.literals = literals
	})
	return e.mentions.literals
}
