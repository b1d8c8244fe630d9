package expr

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/turnike/turnike/internal/model"
)

// mentions is what a policy's expressions and selectors name. A recording keeps these parts of a request, and leaves
// out or hides the rest.
type mentions struct {
	// strings has every string literal, and every value that a selector looks for in a descriptor.
	strings map[string]bool

	queryKeys, entryKeys, jsonKeys map[string]bool
	// jsonValueKeys are the keys on the way to each JSON value whose text or number is read. "" is a whole body.
	jsonValueKeys map[string]bool
	// headerQuestions has, for each response header, the expressions that get a bool or a number out of it,
	// or a key to look up.
	headerQuestions map[string][]*Expr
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

		jsonValueKeys:   map[string]bool{},
		headerQuestions: map[string][]*Expr{},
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

var beforeParameters = regexp.MustCompile(`^[^?&;#]*`)

// AnswersAbout returns, as text, each bool, number and key that the policy gets out of a response header.
// A key that finds nothing is given as "". A question that reads a let cannot be answered without the receipt, so its
// answer is the header itself, up to its first parameter.
func (e *Env) AnswersAbout(header string, outcome *model.Outcome) []string {
	frame := Frame{Outcome: outcome, Status: outcome.Status}
	var answers []string
	for _, question := range e.mentions.headerQuestions[header] {
		value := question.eval(&frame)
		answer := describe(value)
		if value == failUnavailable {
			answer = beforeParameters.FindString(outcome.Headers.Get(header))
		} else if isFailure(value) {
			answer = "" // Its message may quote the header.
		} else if key, isKey := value.(types.String); isKey {
			if _, findsSomething := e.Knows(string(key)); !findsSomething {
				answer = ""
			}
		}
		answers = append(answers, answer)
	}
	return answers
}

// mentionCall notes what a compiled call reads of its arguments.
func (c *compiler) mentionCall(node ast.Expr, args []*Expr, call *Expr) {
	mentions := &c.env.mentions
	function, read := node.AsCall().FunctionName(), originOf(args...)
	if slices.Contains([]string{"text", "number", "integer"}, function) {
		if len(read.Keys) == 0 {
			mentions.jsonValueKeys[""] = true
		}
		for _, key := range read.Keys {
			mentions.jsonValueKeys[key] = true
		}
	}

	// Two headers that are equal get equal stand-ins, so comparing them needs neither's text.
	isEquality := function == operators.Equals || function == operators.NotEquals
	if isEquality && len(read.ResponseHeaders) > 1 && !slices.ContainsFunc(node.AsCall().Args(), isComputed) {
		return
	}
	question := call.withType(c.typeOf(node))
	if question.Is(Bool) || slices.Contains([]string{"int", "uint", "double"}, function) {
		mentions.addQuestion(read, question)
	}
}

// isComputed reports whether a node calls a function, as a.trim() does and a['b'] does not.
func isComputed(node ast.Expr) bool {
	return node.Kind() == ast.CallKind && node.AsCall().FunctionName() != operators.Index
}

// addQuestion notes a question about each response header in an origin.
func (m *mentions) addQuestion(about Origin, question *Expr) {
	for _, name := range about.ResponseHeaders {
		m.headerQuestions[name] = append(m.headerQuestions[name], question)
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
