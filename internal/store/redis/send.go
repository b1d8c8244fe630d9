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

var errMasterReplaced = errors.New("the master was replaced while the request waited")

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
	if evals := sh.encodeEvals(b); len(evals) == 1 {
		failure = sh.readReply(&evals[0], evals[0].Exec(ctx, client))
	} else {
		failure = sh.pipeline(ctx, client, evals)
	}
	sh.store.observe(time.Since(b.sentAt), len(b.jobs), failure)
}

// encodeEvals returns one eval for each hash tag in a batch, or a single eval if Redis is known to be
// neither a Cluster nor a proxy. Two tags in the same hash slot still get separate evals, since a proxy hashes tags in
// its own way. encodeEvals may reorder the batch's jobs, but those of each hash tag keep their order.
func (sh *shard) encodeEvals(b *batch) []script.Eval {
	jobs := b.jobs
	mixTags := sh.endpointKind() == oneServer
	if !mixTags {
		slices.SortStableFunc(jobs, compareTags)
	}

	count := 0
	for len(jobs) > 0 {
		size := 1
		for size < len(jobs) && (mixTags || compareTags(jobs[size], jobs[0]) == 0) {
			size++
		}
		if count == len(b.evals) {
			b.evals = append(b.evals, script.Eval{})
		}
		sh.store.encode(&b.evals[count], jobs[:size])
		count++
		jobs = jobs[size:]
	}
	return b.evals[:count]
}

// encode resets eval, and encodes the jobs into it.
func (s *Store) encode(eval *script.Eval, jobs []*job) {
	eval.Reset(s.prefix, s.fixedTTL)
	for _, job := range jobs {
		eval.Add(job.Job)
	}
	eval.Encode()
}

func compareTags(a, b *job) int {
	return cmp.Or(cmp.Compare(a.Program.Partition, b.Program.Partition), cmp.Compare(a.Program.Domain, b.Program.Domain))
}

// pipeline sends several evals in one round trip, and reads their replies. It returns the first failure.
func (sh *shard) pipeline(ctx context.Context, client rueidis.Client, evals []script.Eval) error {
	commands := make([]rueidis.Completed, len(evals))
	for i := range evals {
		commands[i] = evals[i].Command(client)
	}

	var failure error
	for i, reply := range client.DoMulti(ctx, commands...) {
		if topology.HasCode(reply.Error(), codeNoScript) {
			reply = evals[i].Exec(ctx, client)
		}
		if err := sh.readReply(&evals[i], reply); failure == nil {
			failure = err
		}
	}
	return failure
}

// readReply turns a reply into the results of the eval's jobs, and returns the error if the eval has failed for good.
// It returns nil for an eval that Redis did not run, whose jobs will be resent.
func (sh *shard) readReply(eval *script.Eval, reply rueidis.RedisResult) error {
	err := eval.ComputeResults(reply)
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

	var eval script.Eval
	s.encode(&eval, []*job{retried})
	err := s.runUnbatched(ctx, &eval, retried)
	if topology.HasCode(err, codeTryAgain) {
		s.runDuringMigration(ctx, &eval, retried)
		err = retried.Err
	}
	s.observe(time.Since(began), 1, err)
}

// runUnbatched runs an eval of one job on whichever master has its keys.
func (s *Store) runUnbatched(ctx context.Context, eval *script.Eval, retried *job) error {
	retried.Err = nil
	return eval.ComputeResults(eval.Exec(ctx, s.resender))
}
