// Package script runs programs inside Redis. It has run.lua, and the Go side of that script's arguments and reply.
//
// The script replies with only the values that it read. From those, [Call.ComputeResults] runs the same programs with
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

// Call is one call of run.lua. It turns jobs into the call's arguments, and the reply into the jobs' results
// (reply.go). Call Reset, Add and Encode, then Exec or Evalsha, and then ComputeResults. A Call that is used again
// reuses its memory.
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
// The reply is text with commas between its items. First comes the value that each key had before the call: empty if
// there was none or the key holds leases, and "!" if it is unreadable. Then, for each Leases cell of each program,
// comes the number of unexpired leases that the program found. A program with an unreadable key is not run, and has no
// such numbers.
type Call struct {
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

// template says where the call's JSON has the steps that several programs can share. See template.go.
type template struct {
	// program is the first program that has the template.
	program *step.Program
	// index is where the template starts in the JSON.
	index int
}

// Reset starts a call with no jobs. Every key gets the prefix. fixedTTL, unless it is 0, is every key's TTL in
// milliseconds.
func (c *Call) Reset(prefix string, fixedTTL int64) {
	c.prefix = prefix
	c.fixedTTL = fixedTTL
	c.jobs = c.jobs[:0]
}

// Add adds a job, to run after the earlier ones. All the jobs' keys must be on one server, and in a Cluster they must
// be in one hash slot.
func (c *Call) Add(job *store.Job) {
	c.jobs = append(c.jobs, job)
}

// Encode makes the call's keys and arguments from its jobs.
func (c *Call) Encode() {
	c.resetEncoding()
	for _, job := range c.jobs {
		c.addProgram(job.Program)
	}
	c.args[0] = c.encodeJSON()
}

// Keys returns the distinct keys of an encoded call, in the order in which its cells first name them.
func (c *Call) Keys() []string {
	return c.keys
}

func (c *Call) resetEncoding() {
	c.keys = c.keys[:0]
	c.args = append(c.args[:0], "") // The JSON goes here.
	c.cellKeys = c.cellKeys[:0]
	c.kinds = c.kinds[:0]
	c.templates = c.templates[:0]
	c.nextItem = headerItems
	c.programs = c.programs[:0]
	if c.keyIndex == nil {
		c.keyIndex = map[string]int{}
	}
	clear(c.keyIndex)

	// All the call's keys are cut from one new string. It is sized as if each key were as long as the last one
	// that was encoded.
	cells := 0
	for _, job := range c.jobs {
		cells += len(job.Program.Cells)
	}
	c.keyNames.Reset()
	c.keyNames.Grow(cells * len(c.keyName))
}

func (c *Call) addProgram(program *step.Program) {
	c.programs = append(c.programs, luaIndex(c.addTemplate(program)))

	c.keyName = append(c.keyName[:0], c.prefix...)
	c.keyName = hashtag.Append(c.keyName, program.Domain, program.Partition)
	sharedLength := len(c.keyName)
	for i := range program.Cells {
		cell := &program.Cells[i]
		c.keyName = append(c.keyName[:sharedLength], cell.Key...)
		index := c.addKey(c.keyName, cell.Kind)
		c.cellKeys = append(c.cellKeys, index)
		c.programs = append(c.programs, luaIndex(index))
	}

	for i := range program.Writes {
		if write := &program.Writes[i]; takesIDArg(write) {
			c.args = append(c.args, strings.Clone(write.ID))
		}
	}
}

// addTemplate returns the index in the JSON of a program's template, which it adds unless a recent one is the same.
func (c *Call) addTemplate(program *step.Program) int {
	oldest := max(len(c.templates)-recentTemplates, 0)
	for _, recent := range slices.Backward(c.templates[oldest:]) {
		if sameTemplate(program, recent.program) {
			return recent.index
		}
	}
	index := c.nextItem
	c.templates = append(c.templates, template{program: program, index: index})
	c.nextItem += templateItems(program)
	return index
}

// addKey returns the index of a key, which it adds unless the call has it already.
func (c *Call) addKey(name []byte, kind step.Kind) int {
	if index, ok := c.keyIndex[string(name)]; ok {
		return index
	}
	start := c.keyNames.Len()
	c.keyNames.Write(name)
	key := c.keyNames.String()[start:]

	index := len(c.keys)
	c.keyIndex[key] = index
	c.keys = append(c.keys, key)
	c.kinds = append(c.kinds, int64(kind))
	return index
}

func (c *Call) encodeJSON() string {
	kinds := c.kinds
	for len(kinds) > 0 && step.Kind(kinds[len(kinds)-1]) == step.Counter {
		kinds = kinds[:len(kinds)-1]
	}

	out := &c.json
	out.reset()
	out.open()
	out.numbers(store.Slack, c.fixedTTL)
	out.list(kinds...)
	out.numbers(luaIndex(c.nextItem), luaFlag(c.allPlain()))
	for _, template := range c.templates {
		appendTemplate(out, template.program)
	}
	out.numbers(c.programs...)
	out.close()
	return string(out.text)
}

func (c *Call) allPlain() bool {
	return !slices.ContainsFunc(c.templates, func(t template) bool { return !isPlain(t.program) })
}

// Exec sends the call and returns its reply.
// After NOSCRIPT, which proves that nothing ran, it sends the call again with the script's text.
func (c *Call) Exec(ctx context.Context, client rueidis.Client) rueidis.RedisResult {
	return runScript.Exec(ctx, client, c.keys, c.args)
}

// Evalsha returns the call as a command, for a pipeline. Unlike Exec, it does not handle NOSCRIPT.
func (c *Call) Evalsha(client rueidis.Client) rueidis.Completed {
	return client.B().Evalsha().Sha1(runSHA).Numkeys(int64(len(c.keys))).Key(c.keys...).Arg(c.args...).Build()
}
