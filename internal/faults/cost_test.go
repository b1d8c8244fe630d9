//go:build unix

package faults_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// cost is what a fault did, as the clients and the store's ledgers tell it.
type cost struct {
	calls, admitted, refused, undecided int
	// outage is from the first undecided request to the last, less any gap of a second or more.
	outage, slowest time.Duration
	// lost counts admitted requests that the store does not have, and unasked those that it has and that were not admitted.
	lost, unasked int
	// tooMany counts admissions over a limit, and tooFew the room that was left when a caller was refused.
	tooMany, tooFew int
}

// reckon takes how many requests each host's ledger holds in the end.
func reckon(answers []answer, ledgers map[string]int) (c cost) {
	type caller struct{ host, path string }
	type serial struct {
		host   string
		number int
	}
	var missed []time.Time
	verdicts, kept, holders := map[caller][3]int{}, map[serial]bool{}, map[string][]answer{}
	for _, a := range answers {
		took := a.answered.Sub(a.sent)
		if a.path != "/slot" {
			c.slowest = max(c.slowest, took)
			counts := verdicts[caller{a.host, a.path}]
			counts[a.verdict]++
			verdicts[caller{a.host, a.path}] = counts
		}
		switch c.calls++; {
		case a.verdict == undecided:
			missed = append(missed, a.sent)
		case a.verdict == refused:
			c.refused++
		case a.path == "/slot":
			holders[a.host] = append(holders[a.host], a)
		default:
			// A store that loses counts ends below a serial number, or gives it out again.
			if c.admitted++; a.serial <= ledgers[a.host] {
				kept[serial{a.host, a.serial}] = true
			}
		}
	}
	slices.SortFunc(missed, time.Time.Compare)
	for i := 1; i < len(missed); i++ {
		if gap := missed[i].Sub(missed[i-1]); gap < time.Second {
			c.outage += gap
		}
	}
	c.undecided, c.lost, c.unasked = len(missed), c.admitted-len(kept), -len(kept)
	for _, held := range ledgers {
		c.unasked += held
	}
	for _, counts := range verdicts {
		c.tooMany += max(counts[admitted]-quota, 0)
		if counts[refused] > 0 {
			c.tooFew += max(quota-counts[admitted]-counts[undecided], 0)
		}
	}
	for _, all := range holders {
		c.tooMany += overCap(all)
	}
	return c
}

// overCap counts the requests that reached the upstream while it had as many as there are slots.
// A slot can lapse no sooner than its timeout after the request was sent, on a clock of whole milliseconds.
func overCap(holders []answer) (n int) {
	slices.SortFunc(holders, func(a, b answer) int { return a.entered.Compare(b.entered) })
	var inside []answer
	for _, a := range holders {
		inside = slices.DeleteFunc(append(inside, a), func(b answer) bool {
			return !b.left.After(a.entered) || a.entered.Sub(b.sent) > slotTimeout-5*time.Millisecond
		})
		if len(inside) > slots {
			n++
		}
	}
	return n
}

// newcomers returns the answers of the callers that were first seen after a time, and of the requests for slots since then.
func newcomers(answers []answer, since time.Time) []answer {
	old := map[string]bool{}
	for _, a := range answers {
		old[a.path] = a.path != "/slot" && (old[a.path] || a.sent.Before(since))
	}
	return slices.DeleteFunc(slices.Clone(answers), func(a answer) bool { return old[a.path] || a.sent.Before(since) })
}

const costHeader = "| Store | Fault | Calls | Undecided | For | Counts lost | Too many | Charged undecided | Slowest |\n|---|---|--:|--:|--:|--:|--:|--:|--:|"

func (c cost) row(store, fault string) string {
	return fmt.Sprintf("| %s | %s | %d | %d | %.1f s | %d | %d | %d | %d ms |",
		store, fault, c.calls, c.undecided, c.outage.Seconds(), c.lost, c.tooMany, c.unasked, c.slowest.Milliseconds())
}

// The suite is worth only as much as this: that it would see each kind of wrong answer.
func TestReckoningSeesEachWrong(t *testing.T) {
	at := func(ms int) time.Time { return origin.Add(time.Duration(ms) * time.Millisecond) }
	admit := func(serials ...int) (all []answer) {
		for _, serial := range serials {
			all = append(all, answer{host: "h", path: "/window/1", verdict: admitted, serial: serial})
		}
		return all
	}
	hold := func(entered, left int) answer {
		return answer{host: "h", path: "/slot", verdict: admitted, sent: at(entered), entered: at(entered), left: at(left)}
	}
	for name, c := range map[string]struct {
		answers []answer
		ledger  int
		want    cost
	}{
		"one too many":     {admit(1, 2, 3, 4, 5), 5, cost{calls: 5, admitted: 5, tooMany: 1}},
		"a step back":      {admit(1, 2, 2), 2, cost{calls: 3, admitted: 3, lost: 1}},
		"a lost end":       {admit(1, 2, 3), 1, cost{calls: 3, admitted: 3, lost: 2}},
		"a double charge":  {admit(1, 3), 3, cost{calls: 2, admitted: 2, unasked: 1}},
		"an early refusal": {append(admit(1), answer{host: "h", path: "/window/1", verdict: refused}), 1, cost{calls: 2, admitted: 1, refused: 1, tooFew: 3}},
		"a third holder":   {[]answer{hold(0, 80), hold(10, 90), hold(70, 75), hold(85, 99)}, 0, cost{calls: 4, tooMany: 1}},
		"a lapsed slot":    {[]answer{hold(0, 900), hold(400, 900), hold(600, 900)}, 0, cost{calls: 3}},
	} {
		if got := reckon(c.answers, map[string]int{"h": c.ledger}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
