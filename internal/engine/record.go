package engine

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/turnike/turnike/internal/model"
)

// Recorder is told of everything that traffic does to the counts, in enough detail to replay it.
// Like an Observer, it must be quick, and must copy what it keeps.
type Recorder interface {
	// Recording reports whether Record is worth calling at present.
	Recording() bool
	Record(Operation)
}

// Operation is one thing that traffic did. The fields that are set tell which:
//
//	a decision                                       Request and Decision
//	the end of a request                             Outcome
//	the end of a request whose decision was lost     Request and Outcome
//	a release by name                                Release
type Operation struct {
	Planner Planner
	Domain  string
	// Now is the time that the engine was given, and Ran the real time just before the engine called the store.
	Now int64
	Ran time.Time
	// Number is the same for a request and its end.
	Number uint64

	Request  *model.Request
	Decision *model.Decision
	Outcome  *model.Outcome
	Release  string
	// ReleaseLimit is the limit that a release named, if any.
	ReleaseLimit string
}

// RecordTo sets the engine's recorder. It must be called before the engine is used.
func (e *Engine) RecordTo(recorder Recorder) { e.recorder = recorder }

// timeIfRecording returns the real time if the engine is recording, and otherwise the zero time.
func (e *Engine) timeIfRecording() time.Time {
	if e.recorder == nil || !e.recorder.Recording() {
		return time.Time{}
	}
	return e.now()
}

// record gives an operation to the recorder, unless op.Ran is the zero time.
func (dom Domain) record(op Operation) {
	if op.Ran.IsZero() {
		return
	}
	op.Planner = dom.Planner
	op.Domain = dom.Name
	dom.engine.recorder.Record(op)
}

// recordDecision records a decision. If the request is admitted, it first puts the request's number in the
// receipt.
func (dom Domain) recordDecision(req *model.Request, d *model.Decision, now int64, ranAt time.Time) {
	number := numberOf(req)
	if d.Allowed && d.StoreErr == nil && !req.Peek {
		numberReceipt(&d.Receipt, number, req.Proxy)
	}
	dom.record(Operation{Now: now, Ran: ranAt, Number: number, Request: req, Decision: d})
}

func numberOf(req *model.Request) uint64 {
	if req.ID == "" {
		return rand.Uint64()
	}
	return xxhash.Sum64String(req.ID)
}

// While an engine records, it numbers each receipt, so that the replica that settles can record which request has
// ended. A numbered receipt is a zero byte, the number, and the planner's receipt, which may be empty.
// Every engine can settle one, whether or not it records.
const (
	numberedMark       = 0
	numberedHeaderSize = 1 + 8
)

// numberReceipt puts a request's number before its receipt. It also asks a proxy that sends end reports to send
// one for every status, since the policy that replays the recording may care about other statuses.
func numberReceipt(receipt *model.Receipt, number uint64, proxy *model.Proxy) {
	proxyReports := proxy != nil && proxy.Sends(model.Fact{Kind: model.FactReport})
	if proxyReports {
		receipt.MinStatus = 0
		receipt.MaxStatus = model.LastStatus
	} else if !receipt.AwaitsEnd() {
		return
	}
	header := [numberedHeaderSize]byte{numberedMark}
	binary.BigEndian.PutUint64(header[1:], number)
	receipt.Data = slices.Insert(receipt.Data, 0, header[:]...)
}

// cutRecordingNumber splits a numbered receipt. It returns any other receipt as it is.
func cutRecordingNumber(receipt []byte) (plannerReceipt []byte, number uint64, numbered bool) {
	if len(receipt) < numberedHeaderSize || receipt[0] != numberedMark {
		return receipt, 0, false
	}
	return receipt[numberedHeaderSize:], binary.BigEndian.Uint64(receipt[1:]), true
}
