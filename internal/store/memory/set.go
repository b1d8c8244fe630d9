package memory

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// timedSet holds ids in the order they run out, then by id, as a Redis sorted set does.
type timedSet struct {
	members []member
	until   map[string]int64
}

type member struct {
	until int64
	id    string
}

func (s *timedSet) search(m member) int {
	i, _ := slices.BinarySearchFunc(s.members, m, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.until, b.until), strings.Compare(a.id, b.id))
	})
	return i
}

func (s *timedSet) firstAfter(now int64) int {
	return sort.Search(len(s.members), func(i int) bool { return s.members[i].until > now })
}

// after returns the members that last beyond now. A nil set has none.
func (s *timedSet) after(now int64) []member {
	if s == nil {
		return nil
	}
	return s.members[s.firstAfter(now):]
}

func (s *timedSet) put(id string, until int64) {
	s.remove(id)
	m := member{until, strings.Clone(id)}
	s.members = slices.Insert(s.members, s.search(m), m)
	s.until[m.id] = until
}

func (s *timedSet) remove(id string) {
	if until, ok := s.until[id]; ok {
		i := s.search(member{until, id})
		s.cut(i, i+1)
	}
}

// removeFirst removes the n members that last beyond now and would run out first.
func (s *timedSet) removeFirst(now, n int64) {
	i := s.firstAfter(now)
	s.cut(i, i+int(min(n, int64(len(s.members)-i))))
}

// cut removes members[from:to]. It closes the gap from the shorter side, since the oldest mostly leave first.
func (s *timedSet) cut(from, to int) {
	for _, m := range s.members[from:to] {
		delete(s.until, m.id)
	}
	if from >= len(s.members)-to {
		s.members = slices.Delete(s.members, from, to)
		return
	}
	copy(s.members[to-from:], s.members[:from])
	clear(s.members[:to-from])
	s.members = s.members[to-from:]
}
