// Package notice sends the notices of `notify` as Standard Webhooks, at least once each, and always under the same id.
//
//	message.go  what a receiver gets
//	queue.go    takes notices off the request's path, skips repeats, and stores the rest
//	scan.go     finds in the counts the notices that no request raised, or that were lost before they were stored
//	outbox.go   the stored notices, which every replica follows, and any may send
//	webhook.go  signs and posts one
package notice

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/store"
)

// Message is the body of a webhook.
type Message struct {
	// ID is the same on every replica, and for every attempt.
	ID string `json:"id"`
	// Type is "quota.reached", "balance.low" or "balance.empty".
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Data      `json:"data"`
}

// Data says who has reached what.
type Data struct {
	Domain string   `json:"domain"`
	Limit  string   `json:"limit"`
	Caller []string `json:"caller"`
	// Threshold is an item of the limit's `notify`, such as "80%" or "500".
	Threshold string    `json:"threshold"`
	Used      int64     `json:"used"`
	Allow     int64     `json:"allow"`
	Remaining int64     `json:"remaining"`
	ResetAt   time.Time `json:"reset_at,omitzero"`
}

// NewMessage returns the message of a notice. It shares no memory with its arguments.
func NewMessage(domain string, n *model.Notice, now int64) Message {
	message := Message{
		ID:        idOf(domain, n),
		Timestamp: time.UnixMilli(now).UTC(),
		Data: Data{
			Domain:    strings.Clone(domain),
			Limit:     n.Limit,
			Caller:    cellkey.SplitCaller(string(n.Caller), n.CallerParts),
			Threshold: n.ThresholdText(),
			Used:      n.Used,
			Allow:     n.Allow,
			Remaining: max(n.Allow-n.Used, 0),
		},
	}
	switch {
	case !n.Balance:
		message.Type = "quota.reached"
		message.Data.ResetAt = time.UnixMilli(n.End).UTC()
	case n.Threshold > 0:
		message.Type = "balance.low"
	default:
		message.Type = "balance.empty"
	}
	return message
}

// idOf returns a notice's id, which is as long as a row's key. Receivers and the store keep ids, so it must not change.
func idOf(domain string, n *model.Notice) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %d %d", domain, n.LimitID, n.Caller, n.Threshold, n.Occurrence()))
	id := "msg_" + hex.EncodeToString(digest[:])
	return id[:store.RowKeySize]
}

// Fingerprint stands for a notice's id within one process, and takes no allocation to work out.
type Fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

// FingerprintOf returns the same for two notices that have the same id.
func FingerprintOf(domain string, n *model.Notice) Fingerprint {
	type parts struct {
		domain, limit, caller uint64
		threshold, round      int64
	}
	return Fingerprint(maphash.Comparable(fingerprintSeed, parts{
		domain:    maphash.String(fingerprintSeed, domain),
		limit:     maphash.String(fingerprintSeed, n.LimitID),
		caller:    maphash.Bytes(fingerprintSeed, n.Caller),
		threshold: n.Threshold,
		round:     n.Occurrence(),
	}))
}
