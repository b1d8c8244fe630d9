// Package script runs programs inside Redis. It has run.lua, and the Go side of that script's arguments and reply.
//
// The script replies with only the values that it read. From those, [Eval.ComputeResults] runs the same programs with
// step.Run, which gives each job its result. Redis thus spends no time on reporting results, but run.lua and step.Run
// must agree exactly. The tests of package redis compare the two.
package script

import (
	"context"
	"crypto/sha1"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/hashtag"
)

const (
	// headerItems is how many items of the JSON come before the templates.
	headerItems = 5
	// recentTemplates is how many of the latest templates a program is compared with before it gets its own.
	recentTemplates = 16
)

var (
	//go:embed run.lua
	runLua    string
	runScript = rueidis.NewLuaScript(runLua)
	runSHA    = fmt.Sprintf("%x", sha1.Sum([]byte(runLua)))
)

// Eval is one run of run.lua, by EVALSHA. It turns jobs into the arguments, and the reply into the jobs' results
// (reply.go). Call Reset, Add and Encode. Then send it, with Exec or by putting its Command in a pipeline, and give
// the reply to ComputeResults. An Eval that is used again reuses its memory.
//
// KEYS holds each distinct key once. ARGV holds the JSON below, and then the id of each Lease and Drop in order.
//
//	[store.Slack, fixed TTL or 0, [kind of each key…], position of the first program, 1 if all are plain,
//	 templates…, programs…]
//
// The list of kinds stops after the last key that is not a counter. template.go describes templates and plain programs.
// A program is a run of numbers: the position of its template in the JSON, and then the position of each cell's key in
// KEYS. Positions count from 1. For example, 6,1,2, 6,3,2 is two programs with the template at 6. One has the keys 1
// and 2, and the other has 3 and 2.
//
// The reply is text with commas between its items. First comes the value that each key had before the eval: empty if
// there was none or the key holds leases, and "!" if it is unreadable. Then, for each Leases cell of each program,
// comes the number of unexpired leases that the program found. A program with an unreadable key is not run, and has no
// such numbers.
type Eval struct {
	prefix   string
	fixedTTL int64

	jobs []*store.Job
	// keys and args are KEYS and ARGV. Their strings are never reused, since the client may hold them after a timeout.
	keys, args []string
	// cellKeys has, for each cell of each job in order, the index of its key.
	cellKeys []int

	// These are used by Encode.
	keyIndex  map[string]int // the index of each name in keys
	keyName   []byte         // the name that is being put together
	keyNames  strings.Builder
	kinds     []int64
	templates []template
	nextItem  int // the index in the JSON after the last template
	programs  []int64
	json      jsonLists

	// values has the state of each key while rerunPrograms runs.
	values []keyValue
}

// template says where the eval's JSON has the steps that several programs can share. See template.go.
type template struct {
	// program is the first program that has the template.
	program *step.Program
	// index is where the template starts in the JSON.
	index int
}

// Reset starts an eval with no jobs. Every key gets the prefix. fixedTTL, unless it is 0, is every key's TTL in
// milliseconds.
func (e *Eval) Reset(prefix string, fixedTTL int64) {
	e.prefix = prefix
	e.fixedTTL = fixedTTL
	e.jobs = e.jobs[:0]
}

// Add adds a job, to run after the earlier ones. All the jobs' keys must be on one server, and in a Cluster they must
// be in one hash slot.
func (e *Eval) Add(job *store.Job) {
	e.jobs = append(e.jobs, job)
}

// Encode makes the eval's keys and arguments from its jobs.
func (e *Eval) Encode() {
	e.resetEncoding()
	for _, job := range e.jobs {
		e.addProgram(job.Program)
	}
	e.args[0] = e.encodeJSON()
}

// Keys returns the distinct keys of an encoded eval, in the order in which its cells first name them.
func (e *Eval) Keys() []string {
	return e.keys
}

func (e *Eval) resetEncoding() {
	e.keys = e.keys[:0]
	e.args = append(e.args[:0], "") // The JSON goes here.
	e.cellKeys = e.cellKeys[:0]
	e.kinds = e.kinds[:0]
	e.templates = e.templates[:0]
	e.nextItem = headerItems
	e.programs = e.programs[:0]
	if e.keyIndex == nil {
		e.keyIndex = map[string]int{}
	}
	clear(e.keyIndex)

	// All the eval's keys are cut from one new string. It is sized as if each key were as long as the last one
	// that was encoded.
	cells := 0
	for _, job := range e.jobs {
		cells += len(job.Program.Cells)
	}
	e.keyNames.Reset()
	e.keyNames.Grow(cells * len(e.keyName))
}

func (e *Eval) addProgram(program *step.Program) {
	e.programs = append(e.programs, luaIndex(e.addTemplate(program)))

	e.keyName = append(e.keyName[:0], e.prefix...)
	e.keyName = hashtag.Append(e.keyName, program.Domain, program.Partition)
	sharedLength := len(e.keyName)
	for i := range program.Cells {
		cell := &program.Cells[i]
		e.keyName = append(e.keyName[:sharedLength], cell.Key...)
		index := e.addKey(e.keyName, cell.Kind)
		e.cellKeys = append(e.cellKeys, index)
		e.programs = append(e.programs, luaIndex(index))
	}

	for i := range program.Writes {
		if write := &program.Writes[i]; takesIDArg(write) {
			e.args = append(e.args, strings.Clone(write.ID))
		}
	}
}

// addTemplate returns the index in the JSON of a program's template, which it adds unless a recent one is the same.
func (e *Eval) addTemplate(program *step.Program) int {
	oldest := max(len(e.templates)-recentTemplates, 0)
	for _, recent := range slices.Backward(e.templates[oldest:]) {
		if sameTemplate(program, recent.program) {
			return recent.index
		}
	}
	index := e.nextItem
	e.templates = append(e.templates, template{program: program, index: index})
	e.nextItem += templateItems(program)
	return index
}

// addKey returns the index of a key, which it adds unless the eval has it already.
func (e *Eval) addKey(name []byte, kind step.Kind) int {
	if index, ok := e.keyIndex[string(name)]; ok {
		return index
	}
	start := e.keyNames.Len()
	e.keyNames.Write(name)
	key := e.keyNames.String()[start:]

	index := len(e.keys)
	e.keyIndex[key] = index
	e.keys = append(e.keys, key)
	e.kinds = append(e.kinds, int64(kind))
	return index
}

func (e *Eval) encodeJSON() string {
	kinds := e.kinds
	for len(kinds) > 0 && step.Kind(kinds[len(kinds)-1]) == step.Counter {
		kinds = kinds[:len(kinds)-1]
	}

	out := &e.json
	out.reset()
	out.open()
	out.numbers(store.Slack, e.fixedTTL)
	out.list(kinds...)
	out.numbers(luaIndex(e.nextItem), luaFlag(e.allPlain()))
	for _, template := range e.templates {
		appendTemplate(out, template.program)
	}
	out.numbers(e.programs...)
	out.close()
	return string(out.text)
}

func (e *Eval) allPlain() bool {
	return !slices.ContainsFunc(e.templates, func(t template) bool { return !isPlain(t.program) })
}

// Exec sends the eval and returns its reply.
// After NOSCRIPT, which proves that nothing ran, it sends the eval again with the script's text.
func (e *Eval) Exec(ctx context.Context, client rueidis.Client) rueidis.RedisResult {
	return runScript.Exec(ctx, client, e.keys, e.args)
}

// Command returns the eval as an EVALSHA command, for a pipeline. Whoever sends it must handle NOSCRIPT.
func (e *Eval) Command(client rueidis.Client) rueidis.Completed {
	return client.B().Evalsha().Sha1(runSHA).Numkeys(int64(len(e.keys))).Key(e.keys...).Arg(e.args...).Build()
}
