package policy

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy/syntax"
)

// Kind is the way in which a limit counts. docs/language.md describes each.
type Kind uint8

// The kinds of limit.
const (
	ClockWindow    Kind = iota // A count in windows that follow the clock or a calendar.
	FirstUseWindow             // A count in a window that the caller's first request opens.
	SlidingWindow              // A count that fades over the next window.
	Bucket                     // A token bucket.
	Balance                    // Prepaid credit.
	Concurrent                 // Slots that requests hold until they end.
	OpenSlots                  // Slots that stay taken after the request, until the application releases them by name.
	Cooldown                   // A pause after each request.
	Penalty                    // A pause that an escalation starts.
	Deny                       // A refusal of every request.
)

// kindNames has the three names of each kind.
var kindNames = [...]struct {
	// phrase is for messages.
	phrase string
	// usage is the `kind` that `turnike usage`, the API and exports give the limit's own count.
	usage string
	// letter is in stored keys (see package cellkey). A new kind takes a free one, and one in use must never change.
	letter string
}{
	ClockWindow:    {"a clock window", "window", "c"},
	FirstUseWindow: {"a first-use window", "window", "f"},
	SlidingWindow:  {"a sliding window", "window", "s"},
	Bucket:         {"a bucket", "bucket", "b"},
	Balance:        {"a balance", "balance", "w"},
	Concurrent:     {"a cap on requests in flight", "concurrent", "n"},
	OpenSlots:      {"a cap on open things", "open", "o"},
	Cooldown:       {"a cooldown", "cooldown", "d"},
	Penalty:        {"a penalty", "penalty", "p"},
	Deny:           {"a denial", "", "x"}, // It has no count.
}

// String returns the kind as a message names it, such as "a clock window".
func (k Kind) String() string { return kindNames[k].phrase }

// UsageName returns the model.Usage.Kind of a limit's own count, such as "window".
func (k Kind) UsageName() string { return kindNames[k].usage }

// IsUsageName reports whether text is the UsageName of any kind.
func IsUsageName(text string) bool {
	for _, names := range kindNames {
		if names.usage == text && text != "" {
			return true
		}
	}
	return false
}

// IsWindow reports whether a limit of this kind has an allowance for each period, such as 60/minute.
func (k Kind) IsWindow() bool { return slices.Contains(windowKinds, k) }

// IsBudget reports whether a request spends its cost from a limit of this kind.
func (k Kind) IsBudget() bool { return slices.Contains(budgetKinds, k) }

// HasAllowance reports whether a limit of this kind has an allowance to tell a client of.
func (k Kind) HasAllowance() bool { return k != Deny && k != Penalty }

// NeverResets reports whether a limit of this kind keeps its count for ever, so that waiting gives no room.
func (k Kind) NeverResets() bool { return k == Balance }

// HasSlots reports whether a request holds a slot in a limit of this kind.
func (k Kind) HasSlots() bool { return k == Concurrent || k == OpenSlots }

// IsPause reports whether a limit of this kind, once started, refuses for a length of time.
// Such a limit is stored as a counter with an allowance of 1.
func (k Kind) IsPause() bool { return k == Cooldown || k == Penalty }

var (
	windowKinds    = []Kind{ClockWindow, FirstUseWindow, SlidingWindow}
	refillingKinds = []Kind{ClockWindow, FirstUseWindow, SlidingWindow, Bucket}
	budgetKinds    = []Kind{ClockWindow, FirstUseWindow, SlidingWindow, Bucket, Balance}
)

// limitKey is one YAML key of a limit, with its value and the kinds of limit that can have the key.
type limitKey struct {
	name  string
	value value
	kinds []Kind
}

// kindKeys lists the keys that give a limit its kind. A limit has exactly one of them.
func kindKeys(r *syntax.Rule) []limitKey {
	var bucket value
	if r.Bucket != nil {
		bucket = r.Bucket.At
	}
	return []limitKey{
		{"allow", r.Allow, windowKinds},
		{"bucket", bucket, []Kind{Bucket}},
		{"balance", r.Balance, []Kind{Balance}},
		{"concurrent", r.Concurrent, []Kind{Concurrent}},
		{"open", r.Open, []Kind{OpenSlots}},
		{"cooldown", r.Cooldown, []Kind{Cooldown}},
		{"penalty", r.Penalty, []Kind{Penalty}},
		{"deny", r.Deny, []Kind{Deny}},
	}
}

// ownKeys lists the keys that suit only some kinds, and that a limit cannot inherit from a block.
func ownKeys(r *syntax.Rule) []limitKey {
	var escalate, otherwise, notify value
	if len(r.Notify) > 0 {
		notify = r.Notify[0]
	}
	if r.Escalate != nil {
		escalate = r.Escalate.At
	}
	if len(r.Otherwise) > 0 {
		otherwise = r.Otherwise[0].At
	}
	return []limitKey{
		{"restart", r.Restart, []Kind{Cooldown}},
		{"release", r.Release, []Kind{OpenSlots}},
		{"borrow", r.Borrow, []Kind{ClockWindow}},
		{"escalate", escalate, []Kind{ClockWindow}},
		{"notify", notify, []Kind{ClockWindow, FirstUseWindow, Balance}},
		{"otherwise", otherwise, append([]Kind{Concurrent, OpenSlots, Cooldown}, budgetKinds...)},
	}
}

// inheritedKeys lists the keys that suit only some kinds, and that a limit can inherit from a block.
// A limit ignores an inherited key that does not suit its kind.
func inheritedKeys(s *syntax.Settings) []limitKey {
	return []limitKey{
		{"window", s.Window, windowKinds},
		{"zone", s.Zone, []Kind{ClockWindow}},
		{"renews", s.Renews, []Kind{ClockWindow}},
		{"timeout", s.Timeout, []Kind{Concurrent, OpenSlots}},
		{"sync", s.Sync, budgetKinds},
		{"keep", s.Keep, []Kind{ClockWindow, FirstUseWindow}},
		{"delay", s.Delay, []Kind{Bucket}},
		{"cost", s.Cost, budgetKinds},
		{"spend", s.Spend, refillingKinds},
		{"charge", s.Charge, budgetKinds},
		{"reserve", s.Reserve, budgetKinds},
		{"refund", s.Refund, append([]Kind{OpenSlots, Cooldown}, budgetKinds...)},
	}
}

// checkBlockKeys reports a mistake for each key of a block that only a limit can have.
func (c *compiler) checkBlockKeys(spec *syntax.Rule) {
	names := []limitKey{{name: "name", value: spec.Name}, {name: "was", value: spec.Was}}
	for _, key := range slices.Concat(kindKeys(spec), ownKeys(spec), names) {
		if key.value.Set() {
			c.Errorf(key.value, "put it on a limit inside the block", "a block cannot have `%s`", key.name)
		}
	}
}

// kindOf works out a limit's kind, and checks that the limit's keys suit the kind. ok is false if no key gives a kind.
func (c *compiler) kindOf(spec *syntax.Rule, settings *syntax.Settings) (kind Kind, ok bool) {
	given := slices.DeleteFunc(kindKeys(spec), func(key limitKey) bool { return !key.value.Set() })
	if len(given) == 0 {
		if !c.HasUnknownKey(spec.At) {
			c.Errorf(spec.At, "give it one of "+joinKeys(kindKeys(spec)), "this limit does not say what it allows")
		}
		return Deny, false
	}
	for _, extra := range given[1:] {
		c.Errorf(extra.value, "write two limits; a block lets them share their other keys",
			"a limit cannot have both `%s` and `%s`", given[0].name, extra.name)
	}

	kind = given[0].kinds[0]
	if kind.IsWindow() {
		kind = windowKind(settings.Window)
	}
	for _, key := range slices.Concat(ownKeys(spec), inheritedKeys(&spec.Settings)) {
		if key.value.Set() && !slices.Contains(key.kinds, kind) {
			c.Errorf(key.value, "remove it; it is for "+joinKinds(key.kinds), "%s cannot have `%s`", kind, key.name)
		}
	}
	return kind, true
}

func windowKind(window value) Kind {
	switch window.Text() {
	case "first-use":
		return FirstUseWindow
	case "sliding":
		return SlidingWindow
	default:
		return ClockWindow
	}
}

func joinKinds(kinds []Kind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.String()
	}
	return strings.Join(names, ", ")
}

// joinKeys lists two or more keys, as in "allow, bucket and deny".
func joinKeys(keys []limitKey) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.name
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
