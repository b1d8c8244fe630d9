package terminal

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/turnike/turnike/internal/activity"
)

// PrintOverview prints the screen of `turnike top`, with at most maxRows in each table.
func PrintOverview(overview *activity.Overview, maxRows uint) error {
	err := PrintLine("%s at %s, replicas: %d. Callers since %s.", overview.Domain, FormatTime(overview.Time),
		len(overview.Replicas), overview.CallersSince.Format("15:04Z"))
	if err != nil {
		return err
	}
	for _, warning := range overviewWarnings(overview) {
		if err := PrintLine("warning: %s", warning); err != nil {
			return err
		}
	}
	if len(overview.Refused) == 0 {
		if err := PrintLine("No request was refused."); err != nil {
			return err
		}
	}

	tables := []topTable{
		rankingTable("REFUSED", overview.Refused),
		rankingTable("IN SHADOW", overview.Shadowed),
		rankingTable("REQUESTS", overview.Busiest),
		limitsTable(overview.Limits),
	}
	for _, table := range tables {
		if len(table.rows) == 0 {
			continue
		}
		fmt.Println()
		if err := PrintTable(table.header, table.rows[:min(uint(len(table.rows)), maxRows)]); err != nil {
			return err
		}
	}
	return nil
}

// topTable is one of the tables of `turnike top`.
type topTable struct {
	header []string
	rows   [][]string
}

func rankingTable(countHeader string, ranking []activity.Ranked) topTable {
	table := topTable{header: []string{countHeader, "LIMIT", "CALLER"}}
	for _, row := range ranking {
		table.rows = append(table.rows, []string{strconv.FormatInt(row.Count, 10), row.Limit, FormatCaller(row.Values)})
	}
	return table
}

// limitsTable has each limit's totals for the hour, with the most refusals first.
func limitsTable(limits []activity.Series) topTable {
	slices.SortStableFunc(limits, func(a, b activity.Series) int {
		return cmp.Compare(sumOf(b.Refused[:]), sumOf(a.Refused[:]))
	})
	table := topTable{header: []string{"LAST HOUR", "REQUESTS", "REFUSED", "IN SHADOW"}}
	for _, limit := range limits {
		row := []string{limit.Name}
		for _, points := range [][]int64{limit.Requests[:], limit.Refused[:], limit.Shadowed[:]} {
			row = append(row, strconv.FormatInt(sumOf(points), 10))
		}
		table.rows = append(table.rows, row)
	}
	return table
}

func sumOf(points []int64) int64 {
	var sum int64
	for _, point := range points {
		sum += point
	}
	return sum
}

// overviewWarnings says what is missing from an overview, and what is amiss with its replicas.
func overviewWarnings(overview *activity.Overview) []string {
	const notableSkew = 1 // In seconds.

	var warnings []string
	if overview.Partial {
		warnings = append(warnings, overview.PartialReason)
	}
	policies, directories := map[string]bool{}, map[string]bool{}
	for _, replica := range overview.Replicas {
		policies[replica.Policy] = true
		directories[replica.Directory] = true
		if replica.Alone != "" {
			warnings = append(warnings, fmt.Sprintf("%s is deciding alone (%s)", replica.Name, replica.Alone))
		}
		if math.Abs(replica.ClockSkew) >= notableSkew {
			warnings = append(warnings, fmt.Sprintf("%s's clock is off by %+.1fs", replica.Name, replica.ClockSkew))
		}
	}
	if len(policies) > 1 {
		warnings = append(warnings, "the replicas have different policies")
	}
	if len(directories) > 1 {
		warnings = append(warnings, "the replicas have different directory files")
	}
	return warnings
}
