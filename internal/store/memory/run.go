package memory

import (
	"context"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// Run implements store.Store.
func (s *Store) Run(_ context.Context, p *step.Program, r *step.Result) error {
	r.Reset(p)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweepNextShard(p.Now)

	s.loadCells(p, r)
	step.Run(p, r)
	s.saveCounters(p, r)
	s.saveLeases(p, r)

	s.evict(p.Now)
	return nil
}

// RunAll implements store.Store.
func (s *Store) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	for i := range programs {
		if err := s.Run(ctx, &programs[i], &results[i]); err != nil {
			return err
		}
	}
	return nil
}

// loadCells puts each cell's stored state in r.Cells, and its location in s.locations.
func (s *Store) loadCells(p *step.Program, r *step.Result) {
	s.keyBuffer = s.keyBuffer[:0]
	s.locations = s.locations[:0]
	for i := range p.Cells {
		s.locations = append(s.locations, s.locate(p.Domain, p.Partition, p.Cells[i].Key))
	}

	// Waiting for memory is most of a program's cost. In a loop of its own, the processor waits for all cells at once.
	for i := range p.Cells {
		loc := &s.locations[i]
		if p.Cells[i].Kind == step.Leases {
			leases := loc.shard.sets[string(loc.key)]
			r.Cells[i].Used = int64(len(leases.unexpired(p.Now)))
		} else {
			loc.record = loc.shard.counters.find(loc.key, loc.hash)
			if loc.record != nil && loc.record.retention().keeps(p.Now) {
				r.Cells[i].State = loc.record.state()
			}
		}
	}
}

// saveCounters saves the counters that the program changed.
func (s *Store) saveCounters(p *step.Program, r *step.Result) {
	// Adding a record can move the others, so the records that exist are saved first.
	for i := range s.locations {
		loc := &s.locations[i]
		if r.Cells[i].Changed && loc.record != nil {
			s.saveCounter(loc.record, p, r, i)
		}
	}
	for i := range s.locations {
		loc := &s.locations[i]
		if r.Cells[i].Changed && loc.record == nil {
			rec := loc.shard.counters.add(&s.occupancy, loc.key, loc.hash, p.Now)
			s.saveCounter(rec, p, r, i)
		}
	}
}

// saveCounter writes the new state of the program's cell at index cell into its record.
func (s *Store) saveCounter(rec record, p *step.Program, r *step.Result, cell int) {
	state := r.Cells[cell].State
	expiry := max(p.Cells[cell].Expiry(state), p.Now)

	priority := rec.retention().priority()
	switch {
	case priority == kept || p.Cells[cell].NeverEvict:
		priority = kept
	case priority == protected || s.canProtect(counterWeight(rec.key())):
		priority = protected
	default:
		priority = cellPriority(p, r, cell, expiry-p.Now, priority)
	}

	rec.setState(state)
	rec.setRetention(newRetention(expiry+store.Slack, priority), &s.occupancy)
	s.journal.writeCounter(rec)
}

// saveLeases carries out the Lease and Drop writes that ran.
func (s *Store) saveLeases(p *step.Program, r *step.Result) {
	for i := range p.Writes {
		write := &p.Writes[i]
		cell := &p.Cells[write.Cell]
		if !r.Ran[i] || cell.Kind != step.Leases {
			continue
		}

		loc := &s.locations[write.Cell]
		set := s.openSet(loc.shard, loc.key, p.Now)
		switch {
		case write.Op == step.Lease:
			priority := cellPriority(p, r, write.Cell, cell.End-p.Now, removed)
			s.putMember(set, member{id: write.ID, expiry: cell.End, priority: priority})
		case write.ID != "":
			set.remove(write.ID)
		default:
			set.removeFirstToExpire(p.Now, max(write.N, 1))
		}
		loc.shard.trimSet(set)
	}
}
