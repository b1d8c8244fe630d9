package script

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/topology"
)

// unreadableValue stands in the reply for a key that holds something which Turnike did not write.
const unreadableValue = "!"

// keyValue is what a key holds.
type keyValue struct {
	state      step.State
	unreadable bool
}

// ComputeResults works out each job's result from Redis's reply, or gives the job an error.
// It returns an error only if the whole eval has failed.
func (e *Eval) ComputeResults(reply rueidis.RedisResult) error {
	text, err := reply.ToString()
	if err == nil {
		err = e.rerunPrograms(text)
	}
	if err != nil {
		for _, job := range e.jobs {
			job.Err = err
		}
	}
	return err
}

// rerunPrograms works out the jobs' results by doing again what the script did.
// It runs their programs in the same order, starting from the values that the script read.
func (e *Eval) rerunPrograms(text string) error {
	reply := replyReader{rest: text}
	e.values = e.values[:0]
	for range e.keys {
		value, err := reply.nextValue()
		if err != nil {
			return err
		}
		e.values = append(e.values, value)
	}

	cellKeys := e.cellKeys
	for _, job := range e.jobs {
		cells := len(job.Program.Cells)
		if err := e.rerun(job, cellKeys[:cells], &reply); err != nil {
			return err
		}
		cellKeys = cellKeys[cells:]
	}
	return nil
}

// rerun runs one job's program on e.values, and updates those for the jobs that follow. cellKeys has the index of
// each cell's key. An unreadable key fails only the job; an error is returned only for a bad reply.
func (e *Eval) rerun(job *store.Job, cellKeys []int, reply *replyReader) error {
	for _, key := range cellKeys {
		if e.values[key].unreadable {
			job.Err = fmt.Errorf("the Redis key %q holds something that this version of Turnike did not write; "+
				"delete the key to count afresh", e.keys[key])
			return nil
		}
	}

	program, result := job.Program, job.Result
	result.Reset(program)
	for i, key := range cellKeys {
		result.Cells[i].State = e.values[key].state
		if program.Cells[i].Kind == step.Leases {
			live, err := reply.nextCount()
			if err != nil {
				return err
			}
			result.Cells[i].Used = live
		}
	}

	step.Run(program, result)
	for i, key := range cellKeys {
		if result.Cells[i].Changed {
			e.values[key].state = result.Cells[i].State
		}
	}
	return nil
}

// replyReader reads the items of run.lua's reply in order. Its only error is topology.ErrBadReply.
type replyReader struct {
	rest  string
	ended bool
}

func (r *replyReader) next() (string, error) {
	if r.ended {
		return "", topology.ErrBadReply
	}
	item, rest, more := strings.Cut(r.rest, ",")
	r.rest = rest
	r.ended = !more
	return item, nil
}

// nextValue reads a key's value: "TIME USED EXTRA", "TIME USED", "" or "!".
func (r *replyReader) nextValue() (keyValue, error) {
	item, err := r.next()
	if err != nil {
		return keyValue{}, err
	}
	if item == unreadableValue {
		return keyValue{unreadable: true}, nil
	}

	var state step.State
	for _, field := range [...]*int64{&state.Time, &state.Used, &state.Extra} {
		if item == "" {
			break
		}
		var digits string
		digits, item, _ = strings.Cut(item, " ")
		if *field, err = strconv.ParseInt(digits, 10, 64); err != nil {
			return keyValue{}, topology.ErrBadReply
		}
	}
	return keyValue{state: state}, nil
}

// nextCount reads a number of unexpired leases.
func (r *replyReader) nextCount() (int64, error) {
	item, err := r.next()
	if err != nil {
		return 0, err
	}
	count, err := strconv.ParseInt(item, 10, 64)
	if err != nil {
		return 0, topology.ErrBadReply
	}
	return count, nil
}
