package memory

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
)

// timedSet holds ids in the order they run out, then by id, as a Redis sorted set does.
type timedSet struct {
	books   *books
	key     string
	members []member
	until   map[string]int64
	most    int // the most members since it last shrank
}

type member struct {
	until int64
	id    string
	grade grade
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

// put adds or renews a member. One that is protected stays so.
func (s *timedSet) put(m member) {
	if s.remove(m.id).grade == protected {
		m.grade = protected
	}
	m.id = strings.Clone(m.id)
	s.members = slices.Insert(s.members, s.search(m), m)
	s.until[m.id], s.most = m.until, max(s.most, len(s.members))
	s.books.move(gone, m.grade, memberWeight(s.key, m.id))
	s.books.journal.member(s.key, m)
}

// remove returns the member that it removed, if any.
func (s *timedSet) remove(id string) (m member) {
	if until, ok := s.until[id]; ok {
		i := s.search(member{until: until, id: id})
		m = s.members[i]
		s.cut(i, i+1)
	}
	return m
}

// forget does all of removing a member but take it out of members.
func (s *timedSet) forget(m member) {
	delete(s.until, m.id)
	s.books.move(m.grade, gone, memberWeight(s.key, m.id))
	s.books.journal.member(s.key, member{id: m.id})
}

// shrink lets go of the room that members who have left took up, which a map never does unasked.
func (s *timedSet) shrink() {
	if len(s.members) < s.most/4 {
		s.members, s.until, s.most = slices.Clone(s.members), maps.Collect(maps.All(s.until)), len(s.members)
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
		s.forget(m)
	}
	if from >= len(s.members)-to {
		s.members = slices.Delete(s.members, from, to)
		return
	}
	copy(s.members[to-from:], s.members[:from])
	clear(s.members[:to-from])
	s.members = s.members[to-from:]
}
