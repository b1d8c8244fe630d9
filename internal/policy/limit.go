package policy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/policy/window"
)

// Spend says which requests spend from a window or a bucket.
type Spend uint8

const (
	// SpendAdmitted is the default: a refused request spends nothing.
	SpendAdmitted Spend = iota
	// SpendIfRoom also spends for a request that only another limit refuses.
	SpendIfRoom
	// SpendAlways spends for every request, even past the allowance.
	SpendAlways
)

// Outage says what a limit does while the store is down. OutagePass and OutageRefuse also apply when the limit lacks
// a fact or a table.
type Outage uint8

const (
	// OutageLocal is the default: each replica decides alone, from its copy of the counts.
	OutageLocal Outage = iota
	// OutagePass admits the request.
	OutagePass
	// OutageRefuse admits no request that the store has not admitted.
	OutageRefuse
)

func outageOf(v value) Outage {
	switch v.Text() {
	case "pass":
		return OutagePass
	case "refuse":
		return OutageRefuse
	default:
		return OutageLocal
	}
}

// Limit is one compiled limit. Its Kind says which of the fields are in use.
type Limit struct {
	Name string
	Kind Kind
	// ID starts the limit's stored keys, as in "per-ip:c1m". It is made of only the name, the kind and the window, so
	// other edits do not change it. After `was` or Policy.StoreUnder, it can be the ID that the limit had before an edit.
	ID string
	// WrittenID is the ID that the file gives. Policy.StoreUnder does not change it.
	WrittenID string
	// Index is the limit's place in Policy.AllLimits.
	Index int
	// At is where the file has the limit.
	At value

	// Conditions has the `when` of each rule from the top down to this one, or nil for a rule that has none.
	Conditions []*expr.Expr
	// Per names the caller: each distinct list of values has a count of its own.
	Per []*expr.Expr
	// PartitionIndex is the place of Policy.Partition in Per, if the policy has one.
	PartitionIndex int

	// Amount is a window's allowance, a bucket's burst, a cap's slots, or the seconds of a cooldown or a penalty.
	// For a balance it is the credit that every caller starts with: see Policy.StartWithCredit.
	Amount *expr.Expr
	// Unlimited is set for a meter: a window that counts and never refuses. Its Amount is step.Max.
	Unlimited bool
	// Clock has a window's period, or that of a bucket's rate.
	Clock window.Clock
	// Renews gives a date, or a day of the month, on which a caller's days, weeks or months begin.
	Renews *expr.Expr
	// Rate is how many tokens a bucket gains in each period.
	Rate *expr.Expr
	// Delay is the longest time, in milliseconds, that a request may wait for room in a bucket.
	Delay int64
	// Timeout is the time, in milliseconds, after which a slot is freed at the latest.
	Timeout int64

	Cost  *expr.Expr
	Spend Spend
	// ContentLengthExprs are those of Amount, Rate, Cost and Reserve that read Content-Length, which a request can
	// leave out. Cost is not listed if the policy's `charge` reads the body's real size.
	ContentLengthExprs []*expr.Expr
	// Reserve is what a request holds of the allowance until its Charge is known. It is nil if requests hold nothing.
	Reserve *expr.Expr
	// Borrow admits a cost above the whole allowance, which later windows pay off.
	Borrow     bool
	Escalation *Escalation
	Settling
	History

	// Notify has the thresholds of notices: percentages of a window's allowance, or amounts left of a balance.
	Notify []int64
	// OnDescriptors is set if the limit applies to descriptors, which can bring an allowance of their own.
	OnDescriptors bool

	// Otherwise has the limits that decide when this one has no room.
	Otherwise RuleList
	// Primary is the limit whose Otherwise has this one, or nil. This limit is then a fallback of its primary.
	Primary *Limit

	// Shadow is the condition under which the limit still counts, but refuses nobody.
	Shadow *expr.Expr
	Outage Outage
	// Sync, unless it is 0, is how often a replica exchanges the limit's counts with the store, in milliseconds.
	Sync int64

	// Rank chooses among limits that all refuse: the lowest answers.
	Rank    uint8
	Refusal *Refusal
	// With is the text that the refusal and the header sets read as with.NAME.
	With map[string]string
	// HeaderSets has bit i set if Policy.HeaderSets[i] reports the limit.
	HeaderSets uint64
	// QuotaUnit is the parameter of RateLimit-Policy that says what the limit counts, such as `;qu="content-bytes"`.
	// It is "" for the default unit, requests.
	QuotaUnit string

	// canStart is set on a penalty that some escalation starts.
	canStart bool
	// statesReserve is set if the limit has or inherits `reserve`. If not, Reserve is worked out from the charge.
	statesReserve bool
	// namesOptions is set if a route of the limit, or of a block around it, has the method OPTIONS.
	namesOptions bool
}

// PerTexts returns the expressions that the limit counts per, as they are written.
func (l *Limit) PerTexts() []string {
	texts := make([]string, len(l.Per))
	for i, part := range l.Per {
		texts[i] = part.Source
	}
	return texts
}

// PerText returns PerTexts with commas between them.
func (l *Limit) PerText() string { return strings.Join(l.PerTexts(), ", ") }

// compileLimit compiles a rule that is a limit. own has the limit's settings, with all that it inherits.
func (c *compiler) compileLimit(spec *syntax.Rule, own *block) *Limit {
	settings := &own.settings
	limit := &Limit{
		Name:       c.name(spec.Name),
		At:         spec.At,
		Conditions: own.conditions,
		Shadow:     c.expression(settings.Shadow, expr.Limiting, expr.Bool),
		Outage:     outageOf(settings.Outage),
		Rank:       uint8(settings.Rank.Int(1)),
		Refusal:    c.useRefusalOfLimit(settings.Refuse, spec.Balance.Set()),
		With:       own.with,
		HeaderSets: c.useHeaderSets(settings.Headers, own.onlyEvents),

		namesOptions: own.namesOptions,
	}
	c.register(limit, spec)

	kind, hasKind := c.kindOf(spec, settings)
	limit.Kind = kind
	limit.Per = c.compilePer(spec, own)
	c.findPartition(limit, own)
	if hasKind {
		storedName := c.compileStoredName(limit, spec.Was)
		storedPeriod := c.compileAllowance(limit, spec, settings)
		limit.ID = storedName + ":" + kindNames[kind].letter + storedPeriod
		limit.WrittenID = limit.ID
		c.LimitsByID[limit.ID] = limit
	}

	limit.addContentLengthExprs(limit.Amount, limit.Rate)
	if kind.IsBudget() {
		c.compileCost(limit, spec, settings)
	}
	if kind.IsBudget() || kind == OpenSlots || kind == Cooldown {
		limit.Refund = c.expression(settings.Refund, expr.Settling, expr.Bool)
	}
	limit.Restart = c.expression(spec.Restart, expr.Settling, expr.Bool)
	limit.Release = c.expression(spec.Release, expr.Settling, expr.String)
	limit.QuotaUnit = limit.quotaUnit()

	c.compileBorrow(limit, spec)
	c.compileNotify(limit, spec.Notify)
	limit.OnDescriptors = len(own.descriptor) > 0
	c.compileEscalation(limit, spec)
	if limit.NeedsLength() {
		c.Env.Need(model.FactMethod, "") // The method tells whether a body is likely.
	}
	c.compileSync(limit, settings.Sync)
	c.compileMeter(limit, spec)
	c.compileHistory(limit, spec.Keep, settings.Keep)
	c.compileOtherwise(limit, spec, own)
	return limit
}

// register adds a limit to AllLimits, and checks that the limit has a name that no earlier limit has.
func (c *compiler) register(limit *Limit, spec *syntax.Rule) {
	earlier := c.limitsByName[limit.Name]
	if !spec.Name.Set() && !c.HasUnknownKey(spec.At) {
		c.Errorf(spec.At, "add `name`; its counts are stored under it", "this limit has no name")
	} else if earlier != nil && limit.Name != "" {
		hint := fmt.Sprintf("the limit on line %d has it; to share a count, give one limit several routes", earlier.At.Line())
		c.Errorf(spec.Name, hint, "the name `%s` is repeated", limit.Name)
	}
	limit.Index = len(c.AllLimits)
	c.AllLimits = append(c.AllLimits, limit)
	c.limitsByName[limit.Name] = limit
}

// compilePer returns what a limit counts per: its `per` or, without one, the keys of its `descriptor` that match
// any value.
func (c *compiler) compilePer(spec *syntax.Rule, own *block) []*expr.Expr {
	var parts []*expr.Expr
	if own.settings.Per != nil {
		for _, v := range own.settings.Per {
			parts = append(parts, c.expression(v, expr.Limiting, callerTypes...))
		}
		return parts
	}
	for _, entry := range own.descriptor {
		if entry.AnyValue {
			parts = append(parts, c.expressionIn(spec.At, callerOfEntry(entry.Key), expr.Limiting))
		}
	}
	return parts
}

// callerOfEntry returns the expression that reads a descriptor's entry as a caller, for a limit with no `per`.
func callerOfEntry(key string) string {
	if key == "remote_address" {
		return "address(entries.remote_address)"
	}
	return "entries[" + strconv.Quote(key) + "]"
}

func (c *compiler) compileBorrow(limit *Limit, spec *syntax.Rule) {
	limit.Borrow = spec.Borrow.Is(false)
	if limit.Borrow && (limit.Clock.Period.Months > 0 || limit.Spend != SpendAdmitted || limit.Refund != nil) {
		c.Errorf(spec.Borrow, "remove one of them", "`borrow` does not go with months, `spend` or `refund`")
	}
}

// The shortest and the longest `sync`, in milliseconds.
const (
	minSync = 100
	maxSync = window.Minute
)

func (c *compiler) compileSync(limit *Limit, sync value) {
	if !sync.Sound() || !limit.Kind.IsBudget() {
		return
	}
	limit.Sync = c.length(sync)
	switch {
	case limit.Sync != 0 && (limit.Sync < minSync || limit.Sync > maxSync):
		c.Errorf(sync, "write a time from 100ms to 1m", "`sync` cannot be `%s`", sync.Text())
	case limit.Kind == Balance:
		c.Errorf(sync, "keep `sync` to other limits", "`sync` admits without the store, which a balance forbids")
	case limit.Outage == OutageRefuse:
		c.Errorf(sync, "remove one of them", "`sync` admits without the store, which `outage: refuse` forbids")
	case limit.Borrow || limit.Escalation != nil:
		c.Errorf(sync, "remove one of them", "`sync` goes with neither `borrow` nor `escalate`")
	}
}

func (c *compiler) compileOtherwise(limit *Limit, spec *syntax.Rule, own *block) {
	limit.Otherwise = c.compileRules(spec.Otherwise, own)
	for _, fallback := range limit.Otherwise.limits() {
		// A limit in a nested `otherwise` has its primary already.
		if fallback.Primary == nil {
			fallback.Primary = limit
		}
	}
}
