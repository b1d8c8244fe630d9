package redis

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/redis/hashtag"
	"github.com/turnike/turnike/internal/store/storetest"
)

// A domain has 8 keys, so the last case has more than the 1,000 that the script reads at once.
func TestRandomProgramsAgreeWithMemory(t *testing.T) {
	s := openReal(t)
	for _, c := range []struct{ seeds, domains, batches, size int }{
		{15, 1, 400, 1}, {15, 1, 130, 3}, {15, 1, 10, 40}, {10, 6, 30, 30}, {2, 160, 4, 1200},
	} {
		for seed := range c.seeds {
			do(t, s, "FLUSHALL")
			runRandom(t, s, uint64(seed+100*c.size), c.domains, c.batches, c.size)
		}
	}
}

// Results are worked out in Go, so it is the probes after each batch that show what the script stored.
// With an odd seed, one key is of another type and one in another format.
func runRandom(t *testing.T, s *Store, seed uint64, domains, batches, size int) {
	random, reference := rand.New(rand.NewPCG(seed, 1)), memory.New()
	var generators []*storetest.Random
	var probes []*step.Program
	for i := range uint64(domains) {
		generator := storetest.NewRandom(1000*seed + i)
		generators, probes = append(generators, generator), append(probes, generator.Probe())
	}
	var damaged []string
	if last := probes[domains-1]; seed%2 == 1 {
		for _, i := range random.Perm(len(last.Cells))[:2] {
			damaged = append(damaged, keyOf(last, last.Cells[i]))
		}
		do(t, s, "LPUSH", damaged[0], "a")
		do(t, s, "SET", damaged[1], "a")
		do(t, s, "EXPIRE", damaged[0], "3600")
		do(t, s, "EXPIRE", damaged[1], "3600")
		last.Cells = slices.DeleteFunc(last.Cells, func(c step.Cell) bool { return slices.Contains(damaged, keyOf(last, c)) })
	}
	for range batches {
		var programs []*step.Program
		for range size {
			programs = append(programs, generators[random.IntN(domains)].Next())
		}
		ran := map[string][]*job{}
		for _, c := range append(runBatch(t, s, programs...), runBatch(t, s, probes...)...) {
			p, want := c.Program, new(step.Result)
			if fails := slices.ContainsFunc(p.Cells, func(c step.Cell) bool { return slices.Contains(damaged, keyOf(p, c)) }); fails != (c.Err != nil) {
				t.Fatalf("seed %d: with %v damaged, the error is %v for\n%s", seed, damaged, c.Err, storetest.Describe(p, c.Result))
			} else if fails {
				continue
			}
			ran[p.Domain] = append(ran[p.Domain], c)
			if err := reference.Run(t.Context(), p, want); err != nil || !reflect.DeepEqual(c.Result, want) {
				t.Fatalf("seed %d: Redis gave\n%s\nbut memory ended with %v and\n%s", seed, history(ran[p.Domain]), err, storetest.Describe(p, want))
			}
		}
		const keyWithoutTTL = `for _, key in ipairs(redis.call('KEYS', '*')) do if redis.call('PTTL', key) < 0 and not string.find(redis.call('GET', key), '^9007199254740991 ') then return key end end return ''`
		if key, _ := do(t, s, "EVAL", keyWithoutTTL, "0").ToString(); key != "" {
			t.Fatalf("seed %d: %s has no TTL", seed, key)
		}
	}
}

func keyOf(p *step.Program, c step.Cell) string {
	return fmt.Sprintf("%s%s%s", keyPrefix, hashtag.Of(p.Domain, p.Partition), c.Key)
}

func history(jobs []*job) (text string) {
	for _, c := range jobs {
		text += storetest.Describe(c.Program, c.Result)
	}
	return text
}
