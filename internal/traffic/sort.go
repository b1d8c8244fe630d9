package traffic

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// sorter is a stable merge sort of lines. It holds one chunk of them, packed, and a small buffer for each earlier chunk.
type sorter struct {
	chunkSize int
	packer    packer
	index     []packed

	spill     *os.File
	spillSize int64
	runs      []*run
	err       error
}

// packed is a line in the packer's output.
type packed struct {
	turn       int64
	start, end int32
}

// run is a sorted chunk: for each line its turn, its length and its bytes.
type run struct {
	from *bufio.Reader
	line []byte
}

func (s *sorter) add(l *Line) error {
	start := len(s.packer.out)
	if start >= 1<<20 {
		s.packer.out = slices.Grow(s.packer.out, s.chunkSize-start) // Once, where append would copy it again and again.
	}
	if s.packer.line(l); len(s.packer.facts.all) > maxFacts {
		return fmt.Errorf("the lines have more than %d different sets of fields", maxFacts)
	}
	s.index = append(s.index, packed{l.Start + l.Late, int32(start), int32(len(s.packer.out))})
	if len(s.packer.out) < s.chunkSize {
		return nil
	}
	if err := s.spillChunk(); err != nil {
		return fmt.Errorf("cannot sort so many lines; set TMPDIR to a folder with room: %w", err)
	}
	return nil
}

func (s *sorter) spillChunk() (err error) {
	if s.spill == nil {
		if s.spill, err = os.CreateTemp("", "turnike-replay-"); err != nil {
			return err
		}
		_ = os.Remove(s.spill.Name()) // Then nothing is left, however the process ends. Where this fails, close does it.
	}
	out := bufio.NewWriterSize(s.spill, 256<<10)
	size := s.writeChunk(out)
	s.addRun(io.NewSectionReader(s.spill, s.spillSize, size))
	s.spillSize += size
	return out.Flush()
}

// writeChunk empties the chunk into a writer that keeps its own errors.
func (s *sorter) writeChunk(out io.Writer) (size int64) {
	slices.SortFunc(s.index, func(a, b packed) int { return cmp.Or(cmp.Compare(a.turn, b.turn), int(a.start-b.start)) })
	var head []byte
	for _, p := range s.index {
		head = binary.AppendVarint(binary.AppendVarint(head[:0], p.turn), int64(p.end-p.start))
		_, _ = out.Write(head)
		_, _ = out.Write(s.packer.out[p.start:p.end])
		size += int64(len(head)) + int64(p.end-p.start)
	}
	s.packer.out, s.index = s.packer.out[:0], s.index[:0]
	return size
}

func (s *sorter) addRun(from io.Reader) {
	s.runs = append(s.runs, &run{from: bufio.NewReaderSize(from, 32<<10)})
}

func (r *run) next() (turn int64, err error) {
	if turn, err = binary.ReadVarint(r.from); err != nil {
		return 0, err
	}
	length, err := binary.ReadVarint(r.from)
	if err == nil {
		r.line = slices.Grow(r.line[:0], int(length))[:length]
		_, err = io.ReadFull(r.from, r.line)
	}
	return turn, err
}

func (s *sorter) lines(yield func(*Line) bool) {
	const headSize = 12
	last := bytes.NewBuffer(make([]byte, 0, len(s.packer.out)+len(s.index)*headSize))
	s.writeChunk(last)
	s.addRun(last)
	s.packer.out, s.index, s.packer.unpacking = nil, nil, true

	var turns queue[*run]
	for i, r := range s.runs {
		if turn, err := r.next(); err == nil {
			heap.Push(&turns, queued[*run]{turn, int64(i), r})
		} else if s.failed(err) {
			return
		}
	}
	var l Line
	for len(turns) > 0 {
		first := &turns[0]
		s.packer.in = string(first.item.line)
		if s.packer.line(&l); !yield(&l) {
			return
		}
		var err error
		if first.at, err = first.item.next(); err == nil {
			heap.Fix(&turns, 0)
		} else if heap.Pop(&turns); s.failed(err) {
			return
		}
	}
}

func (s *sorter) failed(err error) bool {
	if !errors.Is(err, io.EOF) {
		s.err = fmt.Errorf("cannot read the sorted lines back: %w", err)
	}
	return s.err != nil
}

func (s *sorter) close() error {
	if s.spill != nil {
		_, _ = s.spill.Close(), os.Remove(s.spill.Name()) // Nothing in it is wanted, and it is likely gone.
		s.spill = nil
	}
	return s.err
}

// queue is a heap, with the earliest first.
type queue[T any] []queued[T]

type queued[T any] struct {
	at, order int64
	item      T
}

func (q queue[T]) Len() int      { return len(q) }
func (q queue[T]) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q queue[T]) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].order < q[j].order
}
func (q *queue[T]) Push(x any) { *q = append(*q, x.(queued[T])) }
func (q *queue[T]) Pop() any {
	last := (*q)[len(*q)-1]
	*q = slices.Delete(*q, len(*q)-1, len(*q))
	return last
}
