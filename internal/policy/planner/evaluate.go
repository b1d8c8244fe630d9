package planner

import (
	"bytes"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

var (
	errBadValue = errors.New("a cost is negative, or `renews` is not a date")
	errNoLength = errors.New("it reads Content-Length, which the request leaves out")
)

// chooseCallerAndPartition returns whose count a limit uses, and lets that caller choose the program's partition.
// The limit does not apply if an expression in its `per` gives an empty CEL optional, as x.?y can.
func (p *plan) chooseCallerAndPartition(limit *policy.Limit) (caller []byte, applies bool, err error) {
	start := len(p.keyBuffer)
	p.keyBuffer, applies, err = cellkey.AppendCaller(p.keyBuffer, p.policy, limit, &p.frame)
	if err != nil || !applies {
		return nil, false, p.causeOfNoValue(err)
	}
	caller = p.keyBufferFrom(start)
	p.choosePartition(limit, caller)
	return caller, true, nil
}

// chooseSharedCaller is chooseCallerAndPartition for a limit that counts all callers as one.
// Each part of that one caller is empty.
func (p *plan) chooseSharedCaller(limit *policy.Limit) []byte {
	caller := bytes.Repeat([]byte{','}, max(len(limit.Per)-1, 0))
	p.choosePartition(limit, caller)
	return caller
}

// choosePartition lets the first limit that is not a denial choose the program's partition.
// The policy's compiler has checked that the request's other limits would choose the same one.
func (p *plan) choosePartition(limit *policy.Limit, caller []byte) {
	if p.program.Partition == 0 && limit.Kind != policy.Deny {
		p.program.Partition = cellkey.Partition(p.policy, limit, caller)
	}
}

// causeOfNoValue says why an expression gave its limit nothing to count with: it failed with err, or it read a missing
// row. The cause is nil if neither is so, and the policy means the limit not to apply.
func (p *plan) causeOfNoValue(err error) error {
	if err != nil {
		return err
	}
	return p.frame.MissingRow().Err()
}

// evalAmounts fills in the numbers of a claim: the allowance, the cost, the reserve, and any pause, rate or anchor.
// The limit does not apply if its allowance or rate has no value. It fails with errNoLength if one of the numbers
// needs a Content-Length that the request leaves out.
func (p *plan) evalAmounts(applied *appliedLimit) (applies bool, err error) {
	limit := applied.limit
	hits := int64(1)
	if descriptor := p.frame.Scope.Descriptor; descriptor != nil {
		hits = descriptor.Hits
	}

	for _, expression := range limit.ContentLengthExprs {
		if lacksLength(expression, &p.frame) {
			return false, errNoLength
		}
	}

	switch limit.Kind {
	case policy.Deny:
		return true, nil
	case policy.Cooldown, policy.Penalty:
		applied.allowance = 1
		millis, applies, err := limit.Amount.Millis(&p.frame)
		if millis == 0 {
			err = p.causeOfNoValue(err)
		}
		if hits > 0 {
			applied.setPause(millis)
		}
		return applies, err
	}

	applies, err = p.evalAllowance(applied)
	if err != nil || !applies {
		return false, err
	}
	applied.cost, err = costOf(limit, hits, &p.frame)
	if err != nil {
		return false, err
	}
	if limit.Reserve != nil && hits > 0 && !p.countsDescriptorWithoutEndReport(applied) {
		applied.reserved, _, err = limit.Reserve.NonNegativeInt(&p.frame)
	}
	return err == nil, err
}

// lacksLength reports whether an expression needs a Content-Length that the request leaves out.
func lacksLength(e *expr.Expr, frame *expr.Frame) bool {
	return e.DependsOn.ContentLength && omitsLength(frame.Request) && e.ReadsLength(frame)
}

// omitsLength reports whether a request may have a body, and does not say how long that is.
func omitsLength(req *model.Request) bool {
	method := strings.ToUpper(req.Method)
	if method == "" || method == http.MethodConnect {
		return false
	}
	if slices.Contains(model.BodilessMethods, method) && req.Headers.Get(model.BodyFollowsHeader) == "" {
		return false
	}
	length := strings.TrimSpace(req.Headers.Get("content-length"))
	return length == "" || strings.ContainsFunc(length, func(r rune) bool { return r < '0' || r > '9' })
}

// countsDescriptorWithoutEndReport reports whether a limit is on a descriptor, and Envoy's config does not send the end
// report that the limit needs. Such config is usually hand-written, and charges or refunds by sending the descriptor
// again.
func (p *plan) countsDescriptorWithoutEndReport(applied *appliedLimit) bool {
	return applied.descriptor != noDescriptor && p.frame.CheckSent(applied.limit.ReportFacts...) != nil
}

// costOf returns what a request spends. Only a descriptor with negative hits has a negative cost, which is a refund.
func costOf(limit *policy.Limit, hits int64, frame *expr.Frame) (int64, error) {
	if limit.Kind.HasSlots() {
		return min(hits, 1), nil
	}
	if limit.Cost == nil {
		return hits, nil
	}

	cost, _, err := limit.Cost.Int(frame)
	isRefund := hits < 0
	if err != nil || cost < 0 && !isRefund {
		return 0, errors.Join(err, errBadValue)
	}
	if cost == 0 && !limit.Cost.Constant() {
		return 0, frame.MissingRow().Err()
	}
	cost = min(max(cost, -step.Max), step.Max)
	if isRefund && cost > 0 {
		cost = -cost
	}
	return cost, nil
}

// evalAllowance fills in the caller's allowance, and also a bucket's rate or the anchor of a window with `renews`.
// An operator's override comes first, then the descriptor's own limit, then the policy.
// A balance uses only the policy's amount.
func (p *plan) evalAllowance(applied *appliedLimit) (applies bool, err error) {
	limit := applied.limit
	descriptor := p.frame.Scope.Descriptor
	override := p.findOverride(applied)

	switch {
	case limit.Kind == policy.Balance:
		// This is only the credit that every caller starts with (see balance.go). It is a constant, so it cannot fail.
		applied.allowance, _, _ = limit.Amount.NonNegativeInt(&p.frame)
	case override.Has(directory.OverrideAllow):
		applied.allowance = min(max(override.Int(directory.OverrideAllow), 0), step.Max)
		applied.customAllowance = true
		applied.blocked = applied.allowance == 0
	case descriptor != nil && descriptor.Limit != nil && hasPeriodOf(limit, descriptor.Limit):
		applied.allowance = descriptor.Limit.Requests
		applied.customAllowance = true
	default:
		applied.allowance, applies, err = limit.Amount.NonNegativeInt(&p.frame)
		if !applies {
			return false, p.causeOfNoValue(err)
		}
		if dangling := p.frame.DanglingRow(); dangling != nil && applied.allowance == 0 {
			// The 0 comes from a missing row that another row names. A refusal would say that the quota is used up.
			return false, dangling.Err()
		}
	}

	if limit.Kind == policy.Bucket {
		return p.evalRate(applied, override)
	}
	if limit.Renews != nil {
		applied.anchor, err = anchorOf(limit, &p.frame)
	}
	return true, err
}

// findOverride returns the operator's override for a limit and its caller. The row is empty if there is none.
func (p *plan) findOverride(applied *appliedLimit) directory.Row {
	overrides := p.policy.Directory().Overrides
	if overrides.Len() == 0 {
		return directory.Row{}
	}
	return overrides.Find(cellkey.OverrideID(applied.limit, applied.caller))
}

func (p *plan) evalRate(applied *appliedLimit, override directory.Row) (applies bool, err error) {
	var tokensPerPeriod float64
	if override.Has(directory.OverrideRate) {
		tokensPerPeriod = override.Double(directory.OverrideRate)
		applied.customAllowance = true
	} else {
		tokensPerPeriod, applies, err = applied.limit.Rate.Float(&p.frame)
		if err != nil || !applies {
			return false, p.causeOfNoValue(err)
		}
	}
	if tokensPerPeriod < policy.MinRate {
		// A store forgets a bucket once it is full again, so it cannot keep one that never refills.
		applied.allowance = 0
	}
	applied.blocked = applied.allowance == 0
	applied.rate, applied.scale = bucketRate(tokensPerPeriod, applied.limit.Clock.Period.Millis, applied.allowance)
	return true, nil
}

// bucketRate turns tokens per period into whole numbers: rate parts each millisecond, where scale parts make a token.
// For example, 5 tokens a second is a rate of 1 and a scale of 200.
// It is exact to six decimals of tokensPerPeriod, unless a full bucket would then have more parts than step.Max.
func bucketRate(tokensPerPeriod float64, periodMillis, burst int64) (rate, scale int64) {
	const million = 1_000_000

	tokensPerPeriod = min(max(tokensPerPeriod, policy.MinRate), step.Max)
	rate = int64(tokensPerPeriod)
	scale = periodMillis
	hasFraction := float64(rate) != tokensPerPeriod
	if hasFraction && tokensPerPeriod < step.Max/million {
		rate = int64(math.Round(tokensPerPeriod * million))
		scale = periodMillis * million
	}

	divisor := greatestCommonDivisor(rate, scale)
	rate /= divisor
	scale /= divisor

	largestScale := max(step.Max/(burst+1), 1)
	if scale > largestScale {
		rate = max(int64(float64(rate)*float64(largestScale)/float64(scale)), 1)
		scale = largestScale
	}
	return rate, scale
}

func greatestCommonDivisor(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// unitPeriods is indexed by model.Unit.
var unitPeriods = [...]window.Period{
	model.UnitSecond: {Millis: window.Second},
	model.UnitMinute: {Millis: window.Minute},
	model.UnitHour:   {Millis: window.Hour},
	model.UnitDay:    {Millis: window.Day},
	model.UnitWeek:   {Millis: 7 * window.Day},
	model.UnitMonth:  {Months: 1},
	model.UnitYear:   {Months: 12},
}

// hasPeriodOf reports whether a limit is a window with the same period as the limit that a descriptor brings.
func hasPeriodOf(limit *policy.Limit, sent *model.DescriptorLimit) bool {
	unit := unitPeriods[sent.Unit]
	units := max(sent.Units, 1)
	own := limit.Clock.Period
	return limit.Kind.IsWindow() && unit.Millis*units == own.Millis && int64(unit.Months)*units == int64(own.Months)
}

// anchorOf evaluates a limit's `renews`, which gives a day of the month or a date.
func anchorOf(limit *policy.Limit, frame *expr.Frame) (window.Anchor, error) {
	text, _, err := limit.Renews.Text(frame)
	if err != nil || text == "" {
		return 0, err
	}
	if day, err := strconv.ParseInt(text, 10, 64); err == nil && limit.Clock.Period.Months > 0 {
		return window.AnchorOfDay(day), nil
	}
	anchor, err := limit.Clock.AnchorOfDate(text)
	if err != nil {
		return 0, errBadValue
	}
	return anchor, nil
}
