package planner

import (
	"bytes"
	"encoding/binary"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// A receipt's data is a version byte, a partition byte, the id of the request's slots, and then records.
// A record is a tag, a text and four numbers. Numbers are unsigned varints, and unused ones are 0. The id, a tag and
// a text are each a length and then that many bytes.
//
//	Tag          Text             Numbers
//	a limit's ID the caller       those of a claim, below
//	"+"          none             what the claim before it has reserved
//	"!"          none             none; the claim before it is on a count that has notices
//	"%"          none             the end of that claim's period in the history, and 1 if it is only in the history
//	"=" + name   the let's value  none
//	"@"          none             the time of admission
//
// A record with a limit's ID is a claim. Its numbers are these fields of claim, with times in Unix milliseconds:
//
//	a window    cost, windowEnd, anchor, allowance
//	a cooldown  pauseMillis, windowEnd
//	a slot      cost, slotExpiry
//	a bucket    cost, tokensTakenAt, rate, scale
//	a balance   cost, windowEnd
//
// Envoy holds the data in base64 with no padding. An allowance of 0 means that the allowance is unknown.
// The `let` variables that follow a claim have the values that the claim's limit saw.
// Limits are named by their ID, so a receipt can be settled after the policy has been edited.
const (
	receiptVersion = 1
	reservedTag    = "+"
	mayNotifyTag   = "!"
	historyTag     = "%"
	letTagPrefix   = "="
	admittedTag    = "@"
)

// receipt is a receipt's data, parsed.
type receipt struct {
	partition uint8
	slotID    string
	claims    []receiptClaim
	lets      []model.Entry
	// admittedAt is 0 unless a limit reads the request's duration, or has `release`.
	admittedAt int64
}

// receiptClaim is a claim that was read from a receipt. Its own lets start at the index firstLet of receipt.lets.
type receiptClaim struct {
	claim
	firstLet int
}

type recordNumbers [4]int64

// appendClaim appends a claim to a receipt's data, with the values from the request that settling the claim needs.
func (p *plan) appendClaim(data []byte, c *appliedLimit) []byte {
	if len(data) == 0 {
		data = append(data, receiptVersion, p.program.Partition)
		data = appendText(data, p.slotID)
	}

	var numbers recordNumbers
	//exhaustive:enforce
	switch c.limit.Kind {
	case policy.ClockWindow, policy.FirstUseWindow, policy.SlidingWindow:
		numbers = recordNumbers{c.cost, c.windowEnd, int64(c.anchor), c.allowance}
	case policy.Cooldown, policy.Penalty:
		numbers = recordNumbers{c.pauseMillis, c.windowEnd}
	case policy.Concurrent, policy.OpenSlots:
		numbers = recordNumbers{c.cost, c.slotExpiry}
	case policy.Bucket:
		numbers = recordNumbers{c.cost, c.tokensTakenAt, c.rate, c.scale}
	case policy.Balance:
		numbers = recordNumbers{c.cost, c.windowEnd}
	case policy.Deny:
		// It has no claims.
	}
	data = appendRecord(data, c.limit.ID, c.caller, numbers)

	if c.reserved > 0 {
		data = appendRecord(data, reservedTag, "", recordNumbers{c.reserved})
	}
	if c.mayNotify {
		data = appendRecord(data, mayNotifyTag, "", recordNumbers{})
	}
	if c.onlyHistory {
		data = appendRecord(data, historyTag, "", recordNumbers{c.periodEnd, 1})
	} else if c.periodEnd != 0 {
		data = appendRecord(data, historyTag, "", recordNumbers{c.periodEnd})
	}
	if c.limit.Carried.Start {
		data = appendRecord(data, admittedTag, "", recordNumbers{p.program.Now})
	}
	for _, let := range c.limit.Carried.Lets {
		p.frame.Scope = p.scopeOf(c)
		value, _, _ := let.Value.Text(&p.frame) // checkCarriedLets has seen that it does not fail.
		data = appendRecord(data, letTagPrefix+let.Name, value, recordNumbers{})
	}
	return data
}

func appendRecord[Text string | []byte](data []byte, tag string, text Text, numbers recordNumbers) []byte {
	data = appendText(data, tag)
	data = appendText(data, text)
	for _, number := range numbers {
		data = binary.AppendUvarint(data, uint64(number))
	}
	return data
}

func appendText[Text string | []byte](data []byte, text Text) []byte {
	data = binary.AppendUvarint(data, uint64(len(text)))
	return append(data, text...)
}

// parse reads a receipt's data, and reuses r's memory. It leaves out claims on limits that the policy does not have.
func (r *receipt) parse(p *policy.Policy, data []byte) error {
	errDamaged := model.InputError("the receipt is damaged")
	if len(data) > 0 && data[0] > receiptVersion {
		return model.BadInput("the receipt is of version %d, from a newer Turnike than this one", data[0])
	}

	in := receiptReader{data: data}
	version := in.number()
	partition := in.number()
	slotID := in.text()
	if in.damaged || version != receiptVersion || partition > step.Partitions {
		return errDamaged
	}
	*r = receipt{partition: uint8(partition), slotID: string(slotID), claims: r.claims[:0], lets: r.lets[:0]}

	// current is the claim that a "+", "!" or "%" record belongs to. It is nil after a claim that was left out.
	var current *receiptClaim
	for len(in.data) > 0 {
		tag := in.text()
		text := in.text()
		numbers := recordNumbers{in.number(), in.number(), in.number(), in.number()}
		if in.damaged {
			return errDamaged
		}

		if limit := p.LimitsByID[string(tag)]; limit != nil {
			c := claimOf(limit, text, numbers)
			if !c.isValid(r.slotID) {
				return errDamaged
			}
			r.claims = append(r.claims, receiptClaim{claim: c, firstLet: len(r.lets)})
			current = &r.claims[len(r.claims)-1]
			continue
		}

		letName, isLet := bytes.CutPrefix(tag, []byte(letTagPrefix))
		switch {
		case current != nil && string(tag) == reservedTag:
			current.reserved = numbers[0]
			continue
		case current != nil && string(tag) == mayNotifyTag:
			current.mayNotify = true
			continue
		case current != nil && string(tag) == historyTag:
			current.periodEnd = min(numbers[0], step.Max-current.limit.Keep)
			current.onlyHistory = numbers[1] == 1
		case isLet:
			r.lets = append(r.lets, model.Entry{Key: string(letName), Value: string(text)})
		case string(tag) == admittedTag:
			r.admittedAt = numbers[0]
		}
		current = nil
	}
	return nil
}

func claimOf(limit *policy.Limit, caller []byte, numbers recordNumbers) claim {
	c := claim{limit: limit, caller: caller, cost: numbers[0]}
	//exhaustive:enforce
	switch limit.Kind {
	case policy.ClockWindow, policy.FirstUseWindow, policy.SlidingWindow:
		c.windowEnd = numbers[1]
		c.anchor = window.Anchor(numbers[2])
		c.allowance = numbers[3]
	case policy.Cooldown, policy.Penalty:
		c.setPause(numbers[0])
		c.windowEnd = numbers[1]
	case policy.Concurrent, policy.OpenSlots:
		c.slotExpiry = numbers[1]
	case policy.Bucket:
		c.tokensTakenAt = numbers[1]
		c.rate = numbers[2]
		c.scale = numbers[3]
	case policy.Balance:
		c.windowEnd = numbers[1]
	case policy.Deny:
		// It has no claims.
	}
	return c
}

// isValid reports whether a claim from a receipt, which may be damaged, makes a program that a store can run.
func (c *claim) isValid(slotID string) bool {
	const longestYear = 12 * 31 * window.Day

	notInKeys := func(r rune) bool { return r <= ' ' || r > '~' || r == '{' || r == '}' }
	if bytes.ContainsFunc(c.caller, notInKeys) {
		return false
	}
	switch c.limit.Kind {
	case policy.Bucket:
		return c.rate > 0 && c.scale > 0
	case policy.Concurrent, policy.OpenSlots:
		return slotID != ""
	case policy.Cooldown:
		return c.pauseMillis <= window.Longest
	default:
		return c.anchor < longestYear
	}
}

// receiptReader reads numbers and texts. After the first that is damaged, it returns zero values.
type receiptReader struct {
	data    []byte
	damaged bool
}

func (r *receiptReader) number() int64 {
	number, size := binary.Uvarint(r.data)
	if size <= 0 || number > step.Max {
		*r = receiptReader{damaged: true}
		return 0
	}
	r.data = r.data[size:]
	return int64(number)
}

func (r *receiptReader) text() []byte {
	length := r.number()
	if length > int64(len(r.data)) {
		*r = receiptReader{damaged: true}
		return nil
	}
	text := r.data[:length]
	r.data = r.data[length:]
	return text
}
