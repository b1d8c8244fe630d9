package policy

import (
	"maps"
	"regexp"
	"slices"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// namePattern is narrow because names go into stored keys and headers as they are.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// name checks and returns the name of a domain, a limit, a refusal, a header set or an event.
func (c *compiler) name(v value) string {
	if v.Sound() && !namePattern.MatchString(v.Text()) {
		c.Errorf(v, "use up to 64 letters, digits, dots, dashes and underscores, and start with a letter or digit",
			"`%s` cannot be a name", v.Text())
	}
	return v.Text()
}

// fieldName checks and returns a name that follows a dot in expressions, such as that of a route in routes.NAME.
func (c *compiler) fieldName(v value) string {
	if err := expr.CheckField(v.Text()); err != nil {
		c.refuseName(v, err)
	}
	return v.Text()
}

// refuseName records that expressions cannot use a name.
func (c *compiler) refuseName(v value, cause error) {
	c.Errorf(v, "choose another name, of letters, digits and underscores", "%v", cause)
}

// find looks up a name among those that the policy declares. It records a mistake if v is set and names none of them.
// noun says what they are, such as "route".
func find[T any](c *compiler, noun string, v value, declared map[string]T) (T, bool) {
	found, ok := declared[v.Text()]
	if !ok && v.Set() {
		hint := yamlsrc.Suggest(v.Text(), slices.Collect(maps.Keys(declared)))
		c.Errorf(v, hint, "there is no %s named `%s`", noun, v.Text())
	}
	return found, ok
}

func keysOf[T any](entries []yamlsrc.Entry[T]) []string {
	var keys []string
	for _, entry := range entries {
		keys = append(keys, entry.Key.Text())
	}
	return keys
}
