package replay

import "container/heap"

// timeQueue is a priority queue that gives its items in order of time, and items of one time by their tie-breaker.
// The zero value is empty.
type timeQueue[T any] struct {
	entries entryHeap[T]
	// spare has the entries that were popped, for push to use again.
	spare []*queueEntry[T]
}

type queueEntry[T any] struct {
	time, tieBreaker int64
	item             T
}

func (q *timeQueue[T]) push(time, tieBreaker int64, item T) {
	if len(q.spare) == 0 {
		q.spare = append(q.spare, new(queueEntry[T]))
	}
	last := len(q.spare) - 1
	entry := q.spare[last]
	q.spare = q.spare[:last]

	*entry = queueEntry[T]{time: time, tieBreaker: tieBreaker, item: item}
	heap.Push(&q.entries, entry)
}

// pop removes and returns the first item. The queue must not be empty.
func (q *timeQueue[T]) pop() T {
	entry := heap.Pop(&q.entries).(*queueEntry[T])
	q.spare = append(q.spare, entry)
	return entry.item
}

func (q *timeQueue[T]) empty() bool { return len(q.entries) == 0 }

// hasDue reports whether the time of the first item has come.
func (q *timeQueue[T]) hasDue(now int64) bool { return !q.empty() && q.entries[0].time <= now }

// entryHeap implements heap.Interface.
type entryHeap[T any] []*queueEntry[T]

func (h entryHeap[T]) Len() int      { return len(h) }
func (h entryHeap[T]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h entryHeap[T]) Less(i, j int) bool {
	if h[i].time != h[j].time {
		return h[i].time < h[j].time
	}
	return h[i].tieBreaker < h[j].tieBreaker
}

func (h *entryHeap[T]) Push(entry any) { *h = append(*h, entry.(*queueEntry[T])) }

func (h *entryHeap[T]) Pop() any {
	last := len(*h) - 1
	entry := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return entry
}
