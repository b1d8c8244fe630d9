package redis

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/hashtag"
	"github.com/turnike/turnike/internal/store/redis/script"
	"github.com/turnike/turnike/internal/store/redis/topology"
)

var (
	//go:embed create_empty.lua
	createEmptyLua    string
	createEmptyScript = rueidis.NewLuaScript(createEmptyLua)
)

// emptyValues holds, for each kind of cell, a value that reads as a missing key does.
// Leases are not a string, and create_empty.lua takes "" as the sign to make a set.
var emptyValues = [...]string{step.Counter: "1 0", step.Sliding: "0 0 0", step.Bucket: "0 0 1", step.Leases: ""}

// runDuringMigration runs an eval of one job that has just failed with TRYAGAIN, and leaves the outcome in the job.
//
// While a hash slot migrates, Redis runs a script of several keys only on a master where all of them exist.
// So the missing keys are first created empty, which puts them on the new master. If other keys are still on the old
// master, the job waits for them to move. The job does not wait if another has lately timed out that way
// (Store.migrationStalled).
func (s *Store) runDuringMigration(ctx context.Context, eval *script.Eval, job *job) {
	tryAgain := job.Err
	if err := s.createMissingKeys(ctx, eval.Keys(), job.Program.Cells); err != nil {
		return // The job keeps its TRYAGAIN.
	}

	deadline, _ := ctx.Deadline()
	var pause backoff
	for {
		err := s.runUnbatched(ctx, eval, job)
		if err == nil {
			return
		}
		if !topology.HasCode(err, codeTryAgain) && time.Now().Before(deadline) {
			return // The migration is not the cause.
		}
		if s.migrationStalled.isSet() || !pause.wait(ctx) {
			break
		}
	}

	job.Err = tryAgain // The last try may have timed out, but the migration is the cause to report.
	if wasClear := s.migrationStalled.set(); wasClear {
		s.log.Warn("a Cluster slot is slow to migrate; "+
			"decisions with keys on both its masters follow their outage setting until it has moved",
			zap.Uint16("slot", job.hashSlot))
	}
}

// createMissingKeys makes sure that the key of each cell exists. keys[i] is the key of cells[i].
func (s *Store) createMissingKeys(ctx context.Context, keys []string, cells []step.Cell) error {
	for i, key := range keys {
		args := []string{emptyValues[cells[i].Kind], decimal(store.Slack)}
		if err := createEmptyScript.Exec(ctx, s.resender, []string{key}, args).Error(); err != nil {
			return err
		}
	}
	return nil
}

// checkNotMigrating fails if one of a domain's slots is migrating, or has moved without the layout knowing.
// A scan that has just ended may then have missed keys, as they went from one master to another.
func (s *Store) checkNotMigrating(domain string) error {
	current := s.layout.Load()
	if !current.cluster {
		return nil
	}
	for partition := range uint8(len(hashtag.PartitionSuffixes)) {
		missingKey := s.prefix + probePrefix + hashtag.Of(domain, partition)
		if err := s.checkSlotNotMigrating(current, missingKey); err != nil {
			return err
		}
	}
	return nil
}

// checkSlotNotMigrating asks for a key that does not exist.
// A master answers that with a redirect if it is giving the key's slot away, or has given it.
func (s *Store) checkSlotNotMigrating(current *layout, missingKey string) error {
	hashSlot := topology.Slot(missingKey)
	owner, err := current.liveOwner(hashSlot)
	if err != nil {
		return err
	}
	ctx, cancel := s.timeoutContext()
	defer cancel()

	err = owner.do(ctx, s.router.B().Exists().Key(missingKey).Build()).Error()
	if topology.HasCode(err, codeAsk, codeMoved) {
		return fmt.Errorf("the Cluster slot %d is migrating, so a listing could miss keys; try again once it has moved",
			hashSlot)
	}
	return err
}
