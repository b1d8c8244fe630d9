package step

import "math"

// Max is the largest number in a program or a cell. Redis runs programs in Lua, whose numbers are float64s, and a
// float64 holds every integer up to Max exactly.
const Max = 1<<53 - 1

// Forever is the End of a counter that never empties, and that no store lets expire.
const Forever = Max

// Partitions is the number of parts that a partitioned domain's cells are spread over.
const Partitions = 16

// Program is a list of tests and a list of writes on some cells, which a store runs atomically.
// The package comment explains how they fit together.
type Program struct {
	// Now is the time at which the program runs.
	Now int64
	// Domain is the namespace of the cells' keys.
	Domain string
	// Partition is the part of the domain that holds all the program's cells, from 1 to Partitions.
	// It is 0 if the domain is not partitioned.
	Partition uint8
	// LocalAuthority says when a replica may run the program on its own copy of the cells, in place of Redis.
	// Package store/cache has that copy.
	LocalAuthority LocalAuthority
	// DecidesNothing is set if the program neither admits nor refuses a request. It only stores what has happened:
	// a request's end, or the changes that a replica made to its copy.
	DecidesNothing bool
	// If Durable is set, the embedded store writes all changes so far to its disk before its Run returns.
	Durable bool

	// Cells must have distinct keys. Tests and writes refer to a cell by its index here.
	Cells  []Cell
	Tests  []Test
	Writes []Write
}

// Reset empties the program for reuse, and keeps the memory of its slices.
func (p *Program) Reset(domain string, now int64) {
	*p = Program{
		Now:    now,
		Domain: domain,
		Cells:  p.Cells[:0],
		Tests:  p.Tests[:0],
		Writes: p.Writes[:0],
	}
}

// AddCell appends a cell and returns its index in Cells.
func (p *Program) AddCell(c Cell) int {
	p.Cells = append(p.Cells, c)
	return len(p.Cells) - 1
}

// AddTest appends a test and returns its number, which is its index in Tests plus 1.
func (p *Program) AddTest(t Test) Ref {
	p.Tests = append(p.Tests, t)
	return Ref(len(p.Tests))
}

// AddWrite appends a write and returns its index in Writes.
func (p *Program) AddWrite(w Write) int {
	p.Writes = append(p.Writes, w)
	return len(p.Writes) - 1
}

// Test returns the test with the given number.
func (p *Program) Test(ref Ref) *Test { return &p.Tests[ref.index()] }

// DisableRetry says that the program will not be tried again. It clears Retryable on every test, so a refusal now runs
// the writes that run on refusals, such as the start of a penalty.
func (p *Program) DisableRetry() {
	for i := range p.Tests {
		p.Tests[i].Retryable = false
	}
}

// Kind says how a cell's use fades with time. A key must always be used with the same kind.
type Kind uint8

// The kinds of cell.
const (
	// Counter is a fixed window. The first addition opens the window, and the counter is empty once the window ends.
	Counter Kind = iota
	// Sliding is a sliding window. Its use is the current window's count plus a fading share of the previous window's:
	// a quarter of the way into a window, three quarters of the previous count are still in use.
	Sliding
	// Bucket is a token bucket. Its use is the tokens that have been taken, which it regains at a steady rate.
	Bucket
	// Leases is a set of ids that each have an expiry, such as requests in flight. Its use is the number of ids that
	// have not expired.
	Leases
)

// Cell names one piece of stored state, and gives the settings by which to read it. A store saves only the [State].
// The settings come with every program, so a changed policy applies to the counts that exist.
type Cell struct {
	// Key is unique within the domain and partition. It is printable ASCII with no braces.
	Key  []byte
	Kind Kind

	// Penalty says that the cell holds a punishment that the caller has earned, such as a ban.
	// It changes no result, and only helps a full store to choose what to evict.
	Penalty bool
	// NeverEvict says that the memory and embedded stores must not evict the cell, nor count it towards their maximum
	// size. A replica's copy has extra room for the cell's unsent changes. It must not be set for a Leases cell.
	NeverEvict bool
	// Durable makes any program that changes the cell Durable.
	Durable bool
	// CapacityHint is the cell's capacity, or 0 if that is unknown. It is not enforced, and only helps a full store to
	// choose what to evict. It is needed only if no test in the program gives the capacity.
	CapacityHint int64
	// Sync, unless it is 0, lets a replica decide from its own copy of the cell. The replica then exchanges changes
	// with the store every Sync milliseconds.
	Sync int64
	// FinalAt, unless it is 0, is when the count becomes final, as usage does once it may be billed.
	// From then on a replica drops the additions that it has not yet sent to the store.
	FinalAt int64

	// End is a time whose meaning depends on the kind:
	//
	//	Counter  when the window will end if this program opens it; an open window keeps its own end
	//	Sliding  when the current window ends
	//	Bucket   not used
	//	Leases   when a lease that this program writes will expire
	End int64
	// WindowLength is the length of a sliding counter's windows.
	WindowLength int64

	// Rate is how many parts of a token a bucket regains each millisecond, and Scale is how many parts make a token.
	// Both are at least 1. Counting in parts keeps the arithmetic in integers: 3 tokens a second is Rate 3 and
	// Scale 1000. The amounts in a bucket's tests and writes are in parts too.
	Rate, Scale int64
}

// Ref refers to a test by its number, counted from 1.
// In a condition it may be 0 or negative: see If. As a result's RefusedBy it may be NoTest or Undecided.
type Ref int32

// NoTest is the RefusedBy of a program that admits its request.
const NoTest Ref = 0

// index returns the test's index in Program.Tests and Result.Tests.
func (r Ref) index() int { return int(r) - 1 }

// If is a condition on earlier tests. It has two terms, and both must hold:
//
//	 n  holds if test n passed
//	-n  holds if test n did not pass, because it failed or was skipped
//	 0  always holds
//
// So If{1, -2} means "test 1 passed and test 2 did not", and the zero value always holds.
type If [2]Ref

// NoCell, as a test's Cell, stands for a cell that is always empty. Such a test just compares Need with Capacity.
const NoCell = -1

// NeverRefuses is the Rank of a test that can fail without refusing the request.
const NeverRefuses = 0

// Test passes if its cell's use plus Need is at most Capacity. It sees none of the program's own changes.
type Test struct {
	// Cell is an index in Program.Cells, or NoCell.
	Cell int
	// Need is the room that the request asks for, and Capacity the most use that the cell may have.
	// For a bucket both are in parts of a token (see Cell.Scale).
	Need, Capacity int64
	// RaisedBy, unless it is 0, is an earlier test. The use that the earlier test saw is added to Capacity, so that one
	// cell can hold the capacity of another, as with a balance's credit. Only a test of a counter may set RaisedBy.
	RaisedBy Ref
	// Wait is the wait to report if the test fails on a Leases cell or on NoCell.
	// For the other kinds the wait is calculated from the cell's state.
	Wait int64
	// If must hold, or the test is skipped. A skipped test neither passes nor fails.
	If If
	// Rank decides which of the failed tests refuses the request: the one with the lowest rank, then the one with
	// the longest wait, then the first. A test with the rank NeverRefuses is not considered.
	Rank uint8
	// Take adds Need to the cell if the test passed and the request is admitted. It must not be set for a Leases cell.
	Take bool
	// Retryable says that the engine may try the request again if this test refuses it.
	// Such a refusal runs none of the program's writes.
	Retryable bool
	// PassInOutage keeps the test from refusing when a replica decides alone because the store is down.
	PassInOutage bool
}

// Op is what a write does.
type Op uint8

// The operations. Lease and Drop are for Leases cells, and the rest are for the other kinds.
const (
	// Add adds N to the cell. N may be negative, as in a refund, and the count stays between 0 and Max.
	// Only a positive N opens an empty counter's window.
	Add Op = iota
	// AddAndExtend is for counters. After adding, it extends an open window to the cell's End if that is later.
	AddAndExtend
	// Clear empties the cell. Unless the cell is a counter, the program must not write to it again afterwards.
	Clear
	// Lease adds or renews the lease of ID, which then expires at the cell's End.
	Lease
	// Drop removes the lease of ID. With no ID it removes the N unexpired leases (at least one) that would expire
	// first, with ties in order of id.
	Drop
)

// RefusedByRange is a range of values of Result.RefusedBy, with both ends included.
// An admitted request has the value NoTest, so the zero range holds only admission.
type RefusedByRange struct {
	First, Last Ref
}

// AdmissionOrRefusal holds every value.
var AdmissionOrRefusal = RefusedByRange{First: NoTest, Last: math.MaxInt32}

// RefusalBy holds a refusal by one of the tests from first to last.
func RefusalBy(first, last Ref) RefusedByRange { return RefusedByRange{First: first, Last: last} }

func (r RefusedByRange) includes(refusedBy Ref) bool {
	return r.First <= refusedBy && refusedBy <= r.Last
}

// Write changes a cell. Writes run in order, after the tests with Take have added their needs.
type Write struct {
	Op Op
	// Cell is an index in Program.Cells.
	Cell int
	// N is the amount for Add and AddAndExtend, and the number of leases for a Drop with no ID.
	N int64
	// ID names the lease for Lease and Drop.
	ID string

	// If must hold, or the write is skipped.
	If If
	// On is AdmissionOrRefusal, or comes from RefusalBy. Left out, the write runs only if the request is admitted.
	On RefusedByRange
	// OnlyWindow, unless it is 0, restricts the write to the window that ends at that time, so that a late refund cannot
	// reach a newer window. The write is skipped if the cell is in another window. On a sliding counter it may also
	// name the previous window, and N is then added to that window's count.
	OnlyWindow int64

	// ExtendBy is added to the cell's End when this write opens or extends a counter's window.
	ExtendBy PayOffTime
}

// PayOffTime is a duration that depends on the use that a test saw:
//
//	ceil((use + Add) * Mul / Div)
//
// That is the time to pay off the use plus Add, at a rate of Div units every Mul milliseconds. So one cell's use can
// set how long another cell's window stays open.
// A skipped test saw a use of 0. If Test is 0, as in the zero value, the duration is 0.
type PayOffTime struct {
	Test          Ref
	Add, Mul, Div int64
}
