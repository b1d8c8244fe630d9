package page

import "github.com/turnike/turnike/internal/policy"

// writeHeaders explains each header set that reports a limit on the page, with an example.
func (b *builder) writeHeaders(doc *document) {
	wroteHeading := false
	for set := range b.policy.HeaderSets {
		limits := b.limitsReportedBy(set)
		if len(limits) == 0 {
			continue
		}
		if !wroteHeading {
			doc.paragraph("## Headers")
			wroteHeading = true
		}

		doc.paragraph(explainHeaderSet(set, limits))
		example := b.example(typicalLimit(limits))
		doc.httpMessage("", b.planner.ExampleHeaders(example, set), "")
	}
}

// limitsReportedBy returns the shown limits that a header set reports.
func (b *builder) limitsReportedBy(set int) []*policy.Limit {
	var limits []*policy.Limit
	for _, limit := range b.shown {
		inSet := limit.HeaderSets&(1<<set) != 0
		if inSet && limit.Kind.HasAllowance() {
			limits = append(limits, limit)
		}
	}
	return limits
}

func explainHeaderSet(set int, limits []*policy.Limit) string {
	names := codeList(limitNames(limits))
	if set == policy.IETFSet {
		return "These list each of " + names + " that applies, " +
			`as the IETF draft "RateLimit header fields for HTTP" has it: ` +
			"`q` is the allowance and `w` its window in seconds; `r` is what is left and `t` the seconds until it resets."
	}

	text := "These describe " + names + "."
	if len(limits) > 1 {
		text = "These describe whichever of " + names + " applies and has the least left."
	}
	if set == policy.XRateLimitSet {
		text += " The reset is in seconds from now."
	}
	return text
}

// typicalLimit chooses the limit for an example: the first window, or else the first limit.
func typicalLimit(limits []*policy.Limit) *policy.Limit {
	for _, limit := range limits {
		if limit.Kind.IsWindow() {
			return limit
		}
	}
	return limits[0]
}
