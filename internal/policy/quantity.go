package policy

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

var (
	// sizePattern matches a number and an optional unit, as in 10, 1.5kB or 2 GiB.
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([kKMGT]i?B)?$`)
	// ambiguousDot matches a number such as 10.000, which is ten in some countries and ten thousand in others.
	ambiguousDot = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}\s*[A-Za-z]*$`)
	// numberAndUnit matches what can only be meant as a quantity, and not as an expression: 30s, 1,000 or 10 megs.
	numberAndUnit = regexp.MustCompile(`^\d[\d.,_ ]*[A-Za-z]*$`)
)

// parseSize reads a number, which may have a unit such as kB or GiB.
func parseSize(text string) (size float64, ok bool) {
	match := sizePattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil || ambiguousDot.MatchString(match[0]) {
		return 0, false
	}
	size, _ = strconv.ParseFloat(match[1], 64) // The pattern leaves only overflow, which gives infinity.
	if unit := match[2]; unit != "" {
		size = math.Round(size * bytesIn(unit))
	}
	return size, true
}

// bytesIn returns the size of a unit such as kB or GiB.
func bytesIn(unit string) float64 {
	base := 1000.0
	if strings.HasSuffix(unit, "iB") {
		base = 1024
	}
	power := 1 + strings.Index("KMGT", strings.ToUpper(unit[:1]))
	return math.Pow(base, float64(power))
}

// cutPeriod splits "count/period". If the text does not end in a period, count is all of it.
func cutPeriod(text string) (count string, period window.Period, ok bool) {
	slash := strings.LastIndexByte(text, '/')
	if slash < 0 {
		return text, window.Period{}, false
	}
	period, ok = window.ParsePeriod(text[slash+1:])
	if !ok {
		return text, window.Period{}, false
	}
	return text[:slash], period, true
}

// quantity compiles text, which is the start of v's text: a number, a size or an expression.
func (c *compiler) quantity(v value, text string, want ...expr.Type) *expr.Expr {
	if !v.Sound() {
		return nil
	}
	trimmed := strings.TrimSpace(text)
	size, isSize := parseSize(text)
	fitsType := size == math.Trunc(size) || slices.Contains(want, expr.Double)
	switch {
	case ambiguousDot.MatchString(trimmed):
		c.Errorf(v, "write thousands with no dot, and a fraction with fewer or more than three decimals",
			"`%s` is ambiguous: its dot could mark thousands or decimals", trimmed)
		return nil
	case isSize && size > step.Max:
		c.Errorf(v, "the largest is 9007199254740991", "`%s` is too large", trimmed)
		return nil
	case isSize && fitsType:
		return expr.Number(size)
	case numberAndUnit.MatchString(strings.TrimPrefix(trimmed, "-")):
		c.Errorf(v, "write a whole number, 0 or more, in digits alone or with a unit such as kB, MiB or GiB",
			"`%s` is not a count", trimmed)
		return nil
	default:
		return c.forbidNegative(v, c.expressionIn(v, text, expr.Limiting, want...))
	}
}

// length reads a fixed length of time, such as 30s, and returns it in milliseconds.
func (c *compiler) length(v value) int64 {
	period, ok := window.ParsePeriod(v.Text())
	if !ok || period.Months > 0 {
		c.Errorf(v, "write it like 500ms, 30s, 10m, 24h or 30d", "`%s` is not a length of time", v.Text())
	}
	return period.Millis
}

// seconds compiles a length of time, or an expression in seconds.
func (c *compiler) seconds(v value) *expr.Expr {
	_, err := strconv.ParseFloat(v.Text(), 64)
	isBareNumber := err == nil
	if numberAndUnit.MatchString(v.Text()) && !isBareNumber {
		return expr.Number(float64(c.length(v)) / window.Second)
	}
	return c.forbidNegative(v, c.expression(v, expr.Limiting, expr.Int, expr.Double, expr.Optional))
}

// forbidNegative records a mistake if e is a constant below 0, as CEL makes of the range 10-20. It returns e.
func (c *compiler) forbidNegative(v value, e *expr.Expr) *expr.Expr {
	if number, _ := e.ConstantNumber(); number < 0 {
		c.Errorf(v, "write one number, 0 or more", "`%s` comes to %v", e.Source, number)
	}
	return e
}
