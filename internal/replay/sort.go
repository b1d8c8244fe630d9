package replay

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	defaultChunkSize = 32 << 20
	// chunkSlack is room for the line that fills a chunk.
	chunkSlack = 64 << 10

	spillWriteBuffer = 256 << 10
	spillReadBuffer  = 32 << 10

	// maxFactSets bounds the distinct sets of facts in the traffic, all of which stay in memory.
	maxFactSets = 16384
)

// sorter is a stable external merge sort of lines, by Start+Delay.
//
// It collects encoded lines in a chunk in memory. Each time the chunk is full, it sorts the chunk and appends it to a
// temporary file, as a run. In the end it merges the runs and the last chunk. So however many lines there are, it
// holds one chunk and a small buffer for each run.
type sorter struct {
	chunkSize int
	codec     lineCodec

	// chunk has the encoded lines that are not in the file, and index says where each one lies.
	chunk []byte
	index []indexEntry

	// spillFile is nil until the first chunk is full.
	spillFile *os.File
	spillSize int64
	runs      []run

	// readErr is why the merge ended early, if it did.
	readErr error
}

// indexEntry locates a line at chunk[start:end].
type indexEntry struct {
	time       int64
	start, end int32
}

// encodedLine is a line's bytes, and the time that it is sorted by.
type encodedLine struct {
	time  int64
	bytes []byte
}

// run is a sorted sequence of lines.
type run interface {
	// next returns the next line, whose bytes are good until the next call, or io.EOF after the last.
	next() (encodedLine, error)
}

// add takes a copy of a line.
func (s *sorter) add(line *Line) error {
	if s.chunk == nil {
		s.chunk = make([]byte, 0, s.chunkSize+chunkSlack) // Pages that are never written take no memory.
	}
	start := len(s.chunk)
	s.chunk = s.codec.appendLine(s.chunk, line)
	if len(s.codec.facts.values) > maxFactSets {
		return errors.New("the lines have thousands of different sets of fields")
	}
	s.index = append(s.index, indexEntry{time: line.Start + line.Delay, start: int32(start), end: int32(len(s.chunk))})

	if len(s.chunk) < s.chunkSize {
		return nil
	}
	if err := s.spillChunk(); err != nil {
		return fmt.Errorf("cannot sort so many lines; set TMPDIR to a folder with room: %w", err)
	}
	return nil
}

// sortChunk sorts the index by time, and lines of one time in the order in which they were added.
func (s *sorter) sortChunk() {
	slices.SortFunc(s.index, func(a, b indexEntry) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.start, b.start))
	})
}

// spillChunk moves the chunk to the end of the temporary file, as a new run.
// There each line is its time and its length, as varints, and then its bytes.
func (s *sorter) spillChunk() error {
	if s.spillFile == nil {
		file, err := os.CreateTemp("", "turnike-replay-")
		if err != nil {
			return err
		}
		// With its name gone, the file is freed however the process ends. Where this fails, close tries again.
		_ = os.Remove(file.Name())
		s.spillFile = file
	}

	s.sortChunk()
	out := bufio.NewWriterSize(s.spillFile, spillWriteBuffer)
	var record []byte
	var runSize int64
	for _, entry := range s.index {
		line := s.chunk[entry.start:entry.end]
		record = binary.AppendVarint(record[:0], entry.time)
		record = binary.AppendVarint(record, int64(len(line)))
		record = append(record, line...)
		if _, err := out.Write(record); err != nil {
			return err
		}
		runSize += int64(len(record))
	}
	if err := out.Flush(); err != nil {
		return err
	}

	section := io.NewSectionReader(s.spillFile, s.spillSize, runSize)
	s.runs = append(s.runs, &fileRun{reader: bufio.NewReaderSize(section, spillReadBuffer)})
	s.spillSize += runSize
	s.chunk = s.chunk[:0]
	s.index = s.index[:0]
	return nil
}

// fileRun reads one run of the temporary file.
type fileRun struct {
	reader *bufio.Reader
	buffer []byte
}

func (r *fileRun) next() (encodedLine, error) {
	time, err := binary.ReadVarint(r.reader)
	if err != nil {
		return encodedLine{}, err
	}
	length, err := binary.ReadVarint(r.reader)
	if err != nil {
		return encodedLine{}, err
	}
	r.buffer = slices.Grow(r.buffer[:0], int(length))[:length]
	_, err = io.ReadFull(r.reader, r.buffer)
	return encodedLine{time: time, bytes: r.buffer}, err
}

// memoryRun reads the last chunk, which was never written to the file.
type memoryRun struct {
	chunk []byte
	index []indexEntry
}

func (r *memoryRun) next() (encodedLine, error) {
	if len(r.index) == 0 {
		return encodedLine{}, io.EOF
	}
	entry := r.index[0]
	r.index = r.index[1:]
	return encodedLine{time: entry.time, bytes: r.chunk[entry.start:entry.end]}, nil
}

// runHead is the first line of a run that the merge has not given yet.
type runHead struct {
	run   int
	bytes []byte
}

// merge yields all the lines in order. It can be called once. If it cannot read the file, it stops, and close says why.
func (s *sorter) merge(yield func(*Line) bool) {
	s.sortChunk()
	runs := append(s.runs, &memoryRun{chunk: s.chunk, index: s.index})

	// Of lines with one time, that of the earlier run was added first.
	var heads timeQueue[runHead]
	advance := func(run int) {
		line, err := runs[run].next()
		if err == nil {
			heads.push(line.time, int64(run), runHead{run: run, bytes: line.bytes})
		} else if !errors.Is(err, io.EOF) {
			s.readErr = fmt.Errorf("cannot read the sorted lines back: %w", err)
		}
	}

	for run := range runs {
		advance(run)
	}
	var line Line
	for !heads.empty() && s.readErr == nil {
		head := heads.pop()
		line = s.codec.decodeLine(head.bytes)
		if !yield(&line) {
			return
		}
		advance(head.run)
	}
}

// close frees the temporary file, and returns the error that ended the merge early, if any.
func (s *sorter) close() error {
	if s.spillFile != nil {
		_ = s.spillFile.Close()           // Nothing in it is wanted.
		_ = os.Remove(s.spillFile.Name()) // It is most likely gone already.
		s.spillFile = nil
	}
	return s.readErr
}
