package envoy

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

//go:embed body.lua
var bodyLua string

// bodyScript returns body.lua under the settings that it reads. The routes are written as model.FactBody has them.
func bodyScript(needs *model.Needs, routes []string) string {
	byMethod := map[string][]string{}
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		var segments []string
		for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
			segments = append(segments, luaString(segment))
		}
		byMethod[method] = append(byMethod[method], "{"+strings.Join(segments, ", ")+"}")
	}

	var s strings.Builder
	s.WriteString("local routes = {\n")
	for _, method := range slices.Sorted(maps.Keys(byMethod)) {
		// The script looks at one list, so each holds all the routes that its method can match.
		all := slices.Concat(byMethod[method], byMethod["*"])
		slices.Sort(all)
		fmt.Fprintf(&s, "  [%s] = {\n    %s,\n  },\n", luaString(method), strings.Join(slices.Compact(all), ",\n    "))
	}
	s.WriteString("}\n")
	fmt.Fprintf(&s, "local max_body, ignore_case, shadow = %d, %t, %t\n", needs.MaxBody, needs.IgnoreCase, needs.ShadowBodies)
	fmt.Fprintf(&s, "local namespace, key = %q, %q\n", descriptors.Namespace, descriptors.BodyKey)
	fmt.Fprintf(&s, "local mark_read, mark_too_large, mark_ambiguous = %q, %q, %q\n\n", descriptors.MarkRead, descriptors.MarkTooLarge, descriptors.MarkAmbiguous)
	return s.String() + bodyLua
}

func luaString(text string) string {
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted = fmt.Appendf(quoted, `\%03d`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(quoted) + `"`
}
