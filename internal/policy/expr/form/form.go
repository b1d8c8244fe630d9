// Package form knows which values a variable or a function can have. A method is in upper case, for example,
// so method == 'get' never holds.
package form

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// Form describes the values that a fact or a function can have. A nil test passes everything.
type Form struct {
	// Name is what a mistake calls the value, and Hint describes the form.
	Name, Hint string
	// whole tests a complete string, prefix the start of one, ending the end of one, and part any piece of one.
	whole, prefix, ending, part func(string) bool
	// number tests an int, and threshold one that is compared by < or >.
	number, threshold func(int64) bool
}

var (
	methodPattern    = regexp.MustCompile(`^[A-Z0-9_-]*$`)
	hostPattern      = regexp.MustCompile(`^([^\s:/*,]*|\[[0-9a-f:.]+\])$`)
	portPattern      = regexp.MustCompile(`:[0-9]+$`)
	mediaTypePattern = regexp.MustCompile(`^([^\s/]+/[^\s/*]+)?$`)
	queryPattern     = regexp.MustCompile(`\?\w+=`)
	// notInPathPattern matches a query, a percent escape, and a route's wildcard or capture.
	notInPathPattern = regexp.MustCompile(`\?|%[0-9A-Fa-f]{2}|/\*\*?(/|$)|/\{\w+\}`)
)

func hasNoUpper(text string) bool { return !strings.ContainsAny(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") }
func hasNoLower(text string) bool { return !strings.ContainsAny(text, "abcdefghijklmnopqrstuvwxyz") }

// OfVariable returns nil for a variable that can have any value of its type.
func OfVariable(name string, events []string, routes *route.Table) *Form {
	switch name {
	case "method":
		return &Form{Name: name, Hint: "it is one method in upper case, such as 'GET'", part: methodPattern.MatchString}
	case "host":
		return &Form{
			Name:   name,
			Hint:   "it is in lower case, with no scheme, port, final dot or wildcard",
			whole:  func(text string) bool { return hostPattern.MatchString(text) && !strings.HasSuffix(text, ".") },
			prefix: func(text string) bool { return !strings.Contains(text, ":") || strings.HasPrefix(text, "[") },
			ending: func(text string) bool { return !portPattern.MatchString(text) && !strings.HasSuffix(text, ".") },
			part:   func(text string) bool { return hasNoUpper(text) && !strings.ContainsAny(text, "/*") },
		}
	case "path":
		return ofPath(routes)
	case "bearer", "auth.token":
		lacksScheme := func(text string) bool { return !strings.HasPrefix(strings.ToLower(text), "bearer ") }
		return &Form{Name: name, Hint: "it is the token alone, with no `Bearer`", whole: lacksScheme, prefix: lacksScheme}
	case "auth.scheme":
		isWord := func(text string) bool { return hasNoUpper(text) && !strings.ContainsAny(text, " \t") }
		return &Form{Name: name, Hint: "it is one word in lower case, such as 'bearer'", part: isWord}
	case "content_type":
		return &Form{
			Name:  name,
			Hint:  "it is one media type in lower case with no parameters, such as 'application/json'",
			whole: mediaTypePattern.MatchString,
			part:  func(text string) bool { return hasNoUpper(text) && !strings.Contains(text, ";") },
		}
	case "event":
		return oneOf(name, append([]string{""}, events...), "declare the event under `events`")
	case "route":
		return oneOf(name, append(routes.Texts(), ""),
			"it is a route as the policy writes it; for a name, write routes.NAME")
	case "content_length", "hits", "cost", "response.bytes_received", "response.duration":
		return &Form{Name: name, Hint: "it is 0 or more", number: func(n int64) bool { return n >= 0 }}
	case "response.grpc_status":
		const lastCode = 16
		return &Form{
			Name:      name,
			Hint:      "it is a gRPC code from 0 to 16; response.status is the HTTP status",
			number:    func(n int64) bool { return 0 <= n && n <= lastCode },
			threshold: func(n int64) bool { return n <= lastCode+1 },
		}
	case "response.status":
		return &Form{
			Name:      name,
			Hint:      "it is from 100 to 999, or 0 if there was no response",
			number:    func(n int64) bool { return n == 0 || 100 <= n && n <= model.LastStatus },
			threshold: func(n int64) bool { return n <= model.LastStatus+1 },
		}
	default:
		return nil
	}
}

func ofPath(routes *route.Table) *Form {
	startsAtRoot := func(text string) bool { return strings.HasPrefix(text, "/") }
	hint := "it starts with /, is decoded, has no query, wildcard or final /, and is in lower case with `ignore_case`"
	dropsSuffix := routes.Suffix == route.SuffixIsFormat
	if dropsSuffix {
		hint += "; with `format_suffix: true` it has no suffix, which only a route can name"
	}
	canEnd := func(text string) bool { return !dropsSuffix || !hasSuffix(routes, text) }
	return &Form{
		Name: "path",
		Hint: hint,
		whole: func(text string) bool {
			return startsAtRoot(text) && text == path.Clean(text) && !notInPathPattern.MatchString(text) && canEnd(text)
		},
		ending: func(text string) bool {
			return (text == "/" || !strings.HasSuffix(text, "/")) && canEnd(anyStem+text)
		},
		prefix: func(text string) bool { return startsAtRoot(text) && !notInPathPattern.MatchString(text) },
		part:   func(text string) bool { return text == routes.Fold(text) && !queryPattern.MatchString(text) },
	}
}

// anyStem stands for what may come before the text that endsWith looks for.
const anyStem = "a"

// hasSuffix reports whether the last segment of a path has a format suffix.
func hasSuffix(routes *route.Table, text string) bool {
	_, _, found := routes.CutSuffix(path.Base(text))
	return found
}

// OfCapture returns nil for a capture that can have any text.
func OfCapture(name string, routes *route.Table) *Form {
	if routes.Suffix != route.SuffixIsFormat || !routes.EndsEachRoute(name) {
		return nil
	}
	return &Form{
		Name:   "params." + name,
		Hint:   "with `format_suffix: true` a path's last segment has no suffix, which only a route can name",
		whole:  func(text string) bool { return !hasSuffix(routes, text) },
		ending: func(text string) bool { return !hasSuffix(routes, anyStem+text) },
	}
}

// OfTimeField returns nil for a field that people count as CEL does.
func OfTimeField(function string) *Form {
	upTo := func(last int64, hint string) *Form {
		return &Form{Name: function + "()", Hint: hint, number: func(n int64) bool { return 0 <= n && n <= last }}
	}
	switch function {
	case "getMonth":
		return upTo(11, "it is from 0, for January, to 11")
	case "getDayOfMonth":
		return upTo(30, "it is from 0 to 30; getDate() counts from 1")
	case "getDayOfWeek":
		return upTo(6, "it is from 0, for Sunday, to 6")
	case "getHours":
		return upTo(23, "it is from 0 to 23")
	default:
		return nil
	}
}

// OfNetwork describes what address.network(ipv4, ipv6) gives.
func OfNetwork(lengths *library.NetworkLengths) *Form {
	return &Form{
		Name: "network()",
		Hint: fmt.Sprintf("it is a /%d or a /%d in its shortest spelling; try within()", lengths.IPv4, lengths.IPv6),
		whole: func(text string) bool {
			network, ok := lengths.Find(text)
			return text == "" || ok && network.String() == text
		},
	}
}

// OfResult returns nil for a function that can give any value of its type.
func OfResult(function string, firstArgument *types.Type) *Form {
	switch {
	case function == "lowerAscii":
		return &Form{Name: "lowerAscii()", Hint: "write it in lower case", part: hasNoUpper}
	case function == "upperAscii":
		return &Form{Name: "upperAscii()", Hint: "write it in upper case", part: hasNoLower}
	case library.TimeFields[function] != nil && types.TimestampType.IsExactType(firstArgument):
		return OfTimeField(function)
	case function == "kind":
		return oneOf("kind()", library.JSONKinds, yamlsrc.Suggest("", library.JSONKinds))
	case function == "string" && library.AddressType.IsExactType(firstArgument):
		return &Form{Name: "string(address)", Hint: "test an address with within('192.0.2.0/24')", whole: isPlainAddress}
	default:
		return nil
	}
}

func oneOf(name string, values []string, hint string) *Form {
	return &Form{Name: name, Hint: hint, whole: func(text string) bool { return slices.Contains(values, text) }}
}

func isPlainAddress(text string) bool {
	addr, _ := netip.ParseAddr(text)
	return library.NewAddress(addr).(library.Address).String() == text
}

func passes[T any](test func(T) bool, value T) bool { return test == nil || test(value) }

// Allows reports whether it makes sense to compare a value of this form with a constant, by the given function.
func (f *Form) Allows(function string, constant ref.Val) bool {
	text, isText := constant.(types.String)
	number, isNumber := constant.(types.Int)
	switch function {
	case operators.Equals, operators.NotEquals:
		if isText {
			return passes(f.whole, string(text)) && passes(f.part, string(text))
		}
		return !isNumber || passes(f.number, int64(number))
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		return !isNumber || passes(f.threshold, int64(number))
	case "startsWith":
		return text == "" || passes(f.prefix, string(text)) && passes(f.part, string(text))
	case "endsWith":
		return passes(f.ending, string(text)) && passes(f.part, string(text))
	case "contains":
		return passes(f.part, string(text))
	default:
		return true
	}
}
