package expr

import (
	"regexp"
	"regexp/syntax"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/policy/expr/form"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// This file compiles the library's functions that have an argument to check and prepare when the policy is loaded:
// a pattern, networks, prefix lengths or a time zone.

// matches compiles text.matches(pattern). The pattern must be a constant, so it is compiled once and is never a
// client's.
func (c *compiler) matches(node ast.Expr, text, pattern *Expr) *Expr {
	written, isConstant := pattern.constant.(types.String)
	if !isConstant {
		return c.fail("write the pattern out in quotes", "the pattern of `matches` must be a constant")
	}
	if len(written) > maxExpressionLength {
		return c.fail("write a shorter pattern", "the pattern is longer than %d KiB", maxExpressionLength>>10)
	}
	parsed, err := syntax.Parse(string(written), syntax.Perl)
	if err != nil {
		return c.fail("patterns are RE2", "%v", err)
	}
	memory, workPerByte := library.PatternCost(parsed)
	if failure := c.env.loading.work.SpendOnValue(memory); failure != nil {
		return c.fail("write fewer or smaller repeats", "with the pattern's repeats written out, %v", failure)
	}
	compiled, err := regexp.Compile(string(written))
	if err != nil {
		return c.fail("patterns are RE2", "%v", err)
	}

	if !c.checkPattern(text, parsed) {
		return nil
	}

	c.env.CanFail = true
	call := &Expr{Origin: text.Origin, eval: func(f *Frame) ref.Val {
		value := text.eval(f)
		subject, ok := value.(types.String)
		if !ok {
			return value // It is a failure.
		}
		if failure := f.work.Spend(len(subject) * workPerByte); failure != nil {
			return failure
		}
		return types.Bool(compiled.MatchString(string(subject)))
	}}
	call = c.replayableCall(node, []*Expr{text, pattern}, call)
	return c.guardPattern(node, text, string(written), workPerByte, call)
}

// within compiles address.within(networks), where networks is one string or a list of them.
// Constant networks are parsed once, and an invalid one is a mistake. In any other value, such as a row's field,
// an invalid network matches nothing.
func (c *compiler) within(address, networks *Expr) *Expr {
	if !networks.Constant() {
		return binary(address, c.metered(networks)[0], func(address, networks ref.Val) ref.Val {
			prefixes, _ := library.ParseNetworks(networks)
			return library.AnyContains(prefixes, address)
		})
	}

	if failure := meter(networks).eval(&c.env.loading); isFailure(failure) {
		return c.fail("keep long lists in the directory", "%v", failure)
	}
	prefixes, invalid := library.ParseNetworks(networks.constant)
	if invalid != "" {
		return c.fail("write one like '192.0.2.0/24' or '2001:db8::/32'", "%s is not a network", invalid)
	}
	return unary(address, func(address ref.Val) ref.Val { return library.AnyContains(prefixes, address) })
}

// network compiles address.network(ipv4, ipv6) for constant lengths.
func (c *compiler) network(address, ipv4, ipv6 *Expr) *Expr {
	lengths := library.NewNetworkLengths(ipv4.constant, ipv6.constant)
	if lengths == nil {
		return c.fail("write it like ip.network(24, 56)", "`network` takes 0 to 32 for IPv4, then 0 to 128 for IPv6")
	}

	call := unary(address, lengths.Text)
	call.Network = lengths
	call.form = form.OfNetwork(lengths)
	return call
}

// timeFieldInZone compiles a call such as now.getHours('Europe/Berlin'). cel-go would read the zone's file on every
// call, and find a misspelt zone only then.
func (c *compiler) timeFieldInZone(function string, instant, zoneName *Expr) *Expr {
	if zoneName.Constant() && library.FindZone(library.TextOf(zoneName.constant)) == nil {
		return c.fail("name one from the IANA database, such as Europe/Istanbul, or an offset such as +03:00",
			"%.80s is not a time zone", describe(zoneName.constant))
	}
	c.env.CanFail = true

	field := library.TimeFields[function]
	call := binary(instant, meter(zoneName), func(instant, zoneName ref.Val) ref.Val {
		zone := library.FindZone(library.TextOf(zoneName))
		if zone == nil {
			return failWrongType
		}
		return types.Int(field(instant.(types.Timestamp).In(zone)))
	})
	call.form = form.OfTimeField(function)
	return call
}
