// Package step defines the small programs that a store runs atomically, and what they mean.
//
// A program is a time, then tests, then writes. No step knows which feature of
// a policy it serves. Times are Unix milliseconds.
package step

// Max bounds every number in a program and in a cell, so that Lua's doubles hold it exactly.
const Max = 1<<53 - 1

// Partitions is the number of parts that a partitioned domain's state is spread over.
const Partitions = 16

// Program is run by a store as one atomic step.
type Program struct {
	Now int64
	// Domain and Partition place all the program's cells. Partition is 0 in a
	// domain that has none, and otherwise 1 to Partitions.
	Domain    string
	Partition uint8
	// Cells have distinct keys.
	Cells  []Cell
	Tests  []Test
	Writes []Write
}

// Reset empties the program and keeps its memory.
func (p *Program) Reset(domain string, now int64) {
	*p = Program{Now: now, Domain: domain, Cells: p.Cells[:0], Tests: p.Tests[:0], Writes: p.Writes[:0]}
}

// AddCell appends a cell and returns its index.
func (p *Program) AddCell(c Cell) int {
	p.Cells = append(p.Cells, c)
	return len(p.Cells) - 1
}

// AddTest appends a test and returns its number.
func (p *Program) AddTest(t Test) Ref {
	p.Tests = append(p.Tests, t)
	return Ref(len(p.Tests))
}

// AddWrite appends a write and returns its index.
func (p *Program) AddWrite(w Write) int {
	p.Writes = append(p.Writes, w)
	return len(p.Writes) - 1
}

// Kind is how a cell's use fades with time. A key is only ever used with one kind.
type Kind uint8

// The kinds of cell.
const (
	// Counter is empty once its end has come.
	Counter Kind = iota
	// Sliding is a counter that also weighs in the window before it.
	Sliding
	// Bucket drains at a steady rate.
	Bucket
	// Leases counts the ids whose time has not run out.
	Leases
)

// Cell names one piece of stored state, and says how to read it now.
type Cell struct {
	// Key is unique within the domain and partition, and is printable ASCII with no braces.
	Key  []byte
	Kind Kind
	// Penalty and Allow change no result: they tell a full store what losing the cell would cost. Penalty is set if it holds
	// a punishment that the caller has earned. Allow is its limit, for a program with no test that tells it, or 0 if unknown.
	Penalty bool
	Allow   int64
	// End is the end that a counter gets if it opens now, the end of a sliding
	// counter's present window, or the time until which a new lease lasts.
	End int64
	// Span is the length of a sliding counter's windows.
	Span int64
	// A bucket counts in parts, Scale to a token, and drains Rate parts a millisecond. Both are at least 1.
	Rate, Scale int64
}

// NoCell in a test stands for a cell that is always empty.
const NoCell = -1

// Ref is a test's number, counted from 1. As an answer, 0 is Admitted.
type Ref int32

// Admitted is the answer when no ranked test failed.
const Admitted Ref = 0

// If is a condition on earlier tests: n holds if test n passed, -n if it did not
// (it failed or was skipped), and 0 always. Both terms must hold.
type If [2]Ref

// Test passes if the cell's use plus Need is at most Limit. It sees none of the program's writes.
type Test struct {
	Cell        int
	Need, Limit int64
	// Wait is the wait after a failure on leases or on NoCell. Other cells work out their own.
	Wait int64
	// If skips the test unless it holds. A skipped test neither passes nor refuses.
	If If
	// Rank orders failures: the answer is the failed test of lowest rank, then of
	// longest wait, then the first. Rank 0 only looks, and never answers.
	Rank uint8
	// Take adds Need to the cell if the test passed and the answer is Admitted. It is not for leases.
	Take bool
	// Tentative keeps every write from running if this test is the answer, so that the program can be tried again.
	Tentative bool
}

// Op is what a write does.
type Op uint8

// The writes. The last two are for leases, and the others for the other kinds.
const (
	// Add adds N, which may be negative; use stays between 0 and Max. Only a positive N opens an empty counter.
	Add Op = iota
	// Push is Add on a counter, and also moves an open counter's end on to the cell's End if that is later.
	Push
	// Clear empties the cell. No other write to the cell follows it, unless that is a counter.
	Clear
	// Lease makes ID last until the cell's End.
	Lease
	// Drop ends the lease of ID or, with no ID, the N leases that would lapse first (then by id).
	Drop
)

// Write changes a cell. Writes run in order, after the tests' Takes.
type Write struct {
	Op   Op
	Cell int
	N    int64
	ID   string
	If   If
	// The write runs for the answers From to To, both included. The zero value is Admitted alone.
	From, To Ref
	// Only, unless 0, is the end of the window that the write is meant for. The write is
	// skipped if a counter's end differs. On a sliding counter it may name the window before.
	Only int64
	// Later moves the End that a counter opens or is pushed to.
	Later Term
}

// AnyAnswer as a write's To makes it run whatever the answer.
const AnyAnswer Ref = 1 << 30

// Term is ceil((the use that Test saw + Add) * Mul / Div), or 0 if Test is 0. A skipped test saw 0.
type Term struct {
	Test          Ref
	Add, Mul, Div int64
}
