package policy

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

const lengthHint = "write it like 500ms, 30s, 10m, 24h or 30d"

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([kKMGT]i?B)?$`)
	// A number with a word after it is a quantity that was misspelt, and no expression.
	unitPattern = regexp.MustCompile(`^\d[\d.,_ ]*[A-Za-z]*$`)
)

// parseSize reads a number, which may have a unit such as kB or GiB.
func parseSize(text string) (size float64, ok bool) {
	match := sizePattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, false
	}
	size, _ = strconv.ParseFloat(match[1], 64)
	if unit := strings.ToUpper(match[2]); unit != "" {
		base := map[bool]float64{false: 1000, true: 1024}[unit[1] == 'I']
		size = math.Round(size * math.Pow(base, float64(1+strings.IndexByte("KMGT", unit[0]))))
	}
	return size, true
}

// cutPeriod splits "count/period". Without a period it returns all the text.
func cutPeriod(text string) (count string, period window.Period, ok bool) {
	if slash := strings.LastIndexByte(text, '/'); slash >= 0 {
		if period, ok = window.ParsePeriod(text[slash+1:]); ok {
			return text[:slash], period, true
		}
	}
	return text, window.Period{}, false
}

// quantity compiles a number, a size or an expression, which is the start of v's text.
func (c *compiler) quantity(v value, text string, want ...expr.Type) *expr.Expr {
	if !v.Sound() {
		return nil
	}
	size, isSize := parseSize(text)
	switch trimmed := strings.TrimSpace(text); {
	case isSize && size > step.Max:
		c.Errorf(v, "the largest is 9007199254740991", "`%s` is too large", trimmed)
	case isSize && (size == math.Trunc(size) || len(want) > 1 && want[1] == expr.Double):
		return expr.Number(size)
	case unitPattern.MatchString(strings.TrimPrefix(trimmed, "-")):
		c.Errorf(v, "write a whole number, 0 or more, in digits alone or with a unit such as kB, MiB or GiB", "`%s` is not a count", trimmed)
	default:
		return c.part(v, text, 0, expr.Limiting, want...)
	}
	return nil
}

// seconds compiles a length of time, or an expression in seconds.
func (c *compiler) seconds(v value) *expr.Expr {
	period, ok := window.ParsePeriod(v.Text())
	_, isNumber := strconv.ParseFloat(v.Text(), 64)
	switch written := unitPattern.MatchString(v.Text()) && isNumber != nil; {
	case written && ok && period.Months == 0:
		return expr.Number(float64(period.Millis) / window.Second)
	case written:
		c.Errorf(v, lengthHint, "`%s` is not a length of time", v.Text())
		return nil
	default:
		return c.expression(v, expr.Limiting, expr.Int, expr.Double, expr.Optional)
	}
}

// count reads a quantity, within what a store can hold.
func count(e *expr.Expr, f *expr.Frame) (n int64, ok bool, err error) {
	n, ok, err = e.Int(f)
	return min(max(n, 0), step.Max), ok, err
}

// millis reads a length of time, rounded up.
func millis(e *expr.Expr, f *expr.Frame) (n int64, ok bool, err error) {
	const noise = 1e-6 // 1.1 seconds is a hair over 1100 ms as a float.
	seconds, ok, err := e.Float(f)
	return int64(min(max(math.Ceil(seconds*window.Second-noise), 0), window.Longest)), ok, err
}

// bucketParts turns a rate for a period into whole parts of a token: so many a millisecond, scale to a token.
// It is exact to six decimals of the rate, unless burst tokens would then pass what a store can hold.
func bucketParts(perPeriod float64, period, burst int64) (rate, scale int64) {
	const decimals = 1_000_000
	perPeriod = min(max(perPeriod, 1.0/decimals), step.Max)
	rate, scale = int64(perPeriod), period
	if float64(rate) != perPeriod && perPeriod < step.Max/decimals {
		rate, scale = int64(math.Round(perPeriod*decimals)), period*decimals
	}
	divisor := rate
	for rest := scale; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	rate, scale = rate/divisor, scale/divisor
	if most := max(step.Max/(burst+1), 1); scale > most {
		rate, scale = max(int64(float64(rate)*float64(most)/float64(scale)), 1), most
	}
	return rate, scale
}
