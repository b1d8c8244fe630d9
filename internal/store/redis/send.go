package redis

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store/redis/script"
	"github.com/turnike/turnike/internal/store/redis/topology"
)

var errMasterReplaced = errors.New("the master was replaced while the call waited")

// roundTrip sends a batch to the master, and gives each job its result or an error.
func (sh *shard) roundTrip(b *batch) {
	// A master that was replaced while it hung accepts writes for a moment when it wakes, and then loses them.
	if !sh.store.layout.Load().contains(sh) {
		failAll(b.jobs, errMasterReplaced)
		return
	}
	if err := sh.outage(); err != nil {
		failAll(b.jobs, err)
		return
	}

	ctx, cancel := context.WithDeadline(context.Background(), b.deadline)
	defer cancel()
	client := sh.clients.Load().batches

	var failure error
	if calls := sh.encodeCalls(b); len(calls) == 1 {
		failure = sh.readReply(&calls[0], calls[0].Exec(ctx, client))
	} else {
		failure = sh.pipeline(ctx, client, calls)
	}
	sh.store.observe(time.Since(b.sentAt), len(b.jobs), failure)
}

// encodeCalls returns one script call for each hash tag in a batch, or a single call if Redis is known to be
// neither a Cluster nor a proxy. Two tags in the same hash slot still get separate calls, since a proxy hashes tags in
// its own way. encodeCalls may reorder the batch's jobs, but those of each hash tag keep their order.
func (sh *shard) encodeCalls(b *batch) []script.Call {
	jobs := b.jobs
	mixTags := sh.kind() == oneServer
	if !mixTags {
		slices.SortStableFunc(jobs, compareTags)
	}

	count := 0
	for len(jobs) > 0 {
		size := 1
		for size < len(jobs) && (mixTags || compareTags(jobs[size], jobs[0]) == 0) {
			size++
		}
		if count == len(b.scriptCalls) {
			b.scriptCalls = append(b.scriptCalls, script.Call{})
		}
		sh.store.encode(&b.scriptCalls[count], jobs[:size])
		count++
		jobs = jobs[size:]
	}
	return b.scriptCalls[:count]
}

// encode resets call, and encodes the jobs into it.
func (s *Store) encode(call *script.Call, jobs []*job) {
	call.Reset(s.prefix, s.fixedTTL)
	for _, job := range jobs {
		call.Add(job.Job)
	}
	call.Encode()
}

func compareTags(a, b *job) int {
	return cmp.Or(cmp.Compare(a.Program.Partition, b.Program.Partition), cmp.Compare(a.Program.Domain, b.Program.Domain))
}

// pipeline sends several script calls in one round trip, and reads their replies. It returns the first failure.
func (sh *shard) pipeline(ctx context.Context, client rueidis.Client, calls []script.Call) error {
	commands := make([]rueidis.Completed, len(calls))
	for i := range calls {
		commands[i] = calls[i].Evalsha(client)
	}

	var failure error
	for i, reply := range client.DoMulti(ctx, commands...) {
		if topology.HasCode(reply.Error(), codeNoScript) {
			reply = calls[i].Exec(ctx, client)
		}
		if err := sh.readReply(&calls[i], reply); failure == nil {
			failure = err
		}
	}
	return failure
}

// readReply turns a reply into the results of the call's jobs, and returns the error if the call has failed for good.
// It returns nil for a call that Redis did not run, whose jobs will be resent.
func (sh *shard) readReply(call *script.Call, reply rueidis.RedisResult) error {
	err := call.ComputeResults(reply)
	sh.noteOutcome(err)
	if canResend(err) {
		return nil
	}
	return err
}

// resend runs a job that its batch did not run, and leaves the outcome in the job.
// The job joins no queue or batch, so that a hash slot that is moving holds up no other job.
func (s *Store) resend(retried *job, deadline time.Time) {
	began := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()

	var call script.Call
	s.encode(&call, []*job{retried})
	err := s.runUnbatched(ctx, &call, retried)
	if topology.HasCode(err, codeTryAgain) {
		s.runDuringMigration(ctx, &call, retried)
		err = retried.Err
	}
	s.observe(time.Since(began), 1, err)
}

// runUnbatched runs a call of one job on whichever master has its keys.
func (s *Store) runUnbatched(ctx context.Context, call *script.Call, retried *job) error {
	retried.Err = nil
	return call.ComputeResults(call.Exec(ctx, s.resender))
}
