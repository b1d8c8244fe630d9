//go:build linux

package bench_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// rpc is one gRPC call. read, which an end report lacks, says what its answer means.
type rpc struct {
	method   string
	metadata []hpack.HeaderField
	message  []byte
	read     func(answer []byte) (admitted bool, report *rpc)

	sent   time.Time
	answer []byte
}

// pipe makes calls on one HTTP/2 connection, at a fraction of a gRPC client's cost, so that the server is what fills the machine.
// It keeps no account of the server's window, which is far larger than all that it has in flight.
type pipe struct {
	next func() *rpc

	mu     sync.Mutex
	out    *bufio.Writer
	frames *http2.Framer
	block  bytes.Buffer
	hpack  *hpack.Encoder
	open   map[uint32]*rpc
	stream uint32
	// unsent counts requests, and unacknowledged the bytes of answers.
	unsent, unacknowledged int
	tally
}

// busy keeps inFlight requests open on two connections, as two of Envoy's workers would.
func busy(addr string, next func() *rpc) load {
	return shared(2, func(n int) (tally, error) { return runPipe(addr, next, n, inFlight/2, 0) })
}

// steady starts requests each millisecond, answered or not, so that a pause shows in the waits of all that it holds up.
func steady(addr string, next func() *rpc, perSecond int) load {
	return func(n int) (tally, error) { return runPipe(addr, next, n, 0, perSecond) }
}

func runPipe(addr string, next func() *rpc, n, keepOpen, perSecond int) (tally, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return tally{}, err
	}
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 64<<10)
	p := &pipe{next: next, out: bufio.NewWriterSize(conn, 64<<10), open: map[uint32]*rpc{}, stream: 1, unsent: n}
	p.frames, p.hpack = http2.NewFramer(p.out, in), hpack.NewEncoder(&p.block)
	p.frames.SetReuseFrames()
	// Here and below, a write that fails is reported by the next Flush.
	_, _ = p.out.WriteString(http2.ClientPreface)
	_ = p.frames.WriteSettings()
	_ = p.frames.WriteWindowUpdate(0, math.MaxInt32/2)
	if perSecond > 0 {
		go p.pace(n, perSecond)
	}
	for more := true; more && err == nil; {
		var frame http2.Frame
		if frame, err = p.frames.ReadFrame(); err != nil {
			break
		}
		p.mu.Lock()
		if err = p.take(frame); err == nil && in.Buffered() == 0 {
			err = errors.Join(p.start(keepOpen-len(p.open)), conn.SetDeadline(time.Now().Add(time.Minute)))
		}
		more = p.unsent+len(p.open) > 0
		p.mu.Unlock()
	}
	return p.tally, err
}

func (p *pipe) pace(n, perSecond int) {
	for began, more := time.Now(), true; more; time.Sleep(time.Millisecond) {
		p.mu.Lock()
		due := int(time.Since(began).Seconds() * float64(perSecond))
		more = p.start(due-(n-p.unsent)) == nil && p.unsent > 0
		p.mu.Unlock()
	}
}

// start sends up to n new requests, and all else that waits to be written.
func (p *pipe) start(n int) error {
	for range min(n, p.unsent) {
		p.unsent--
		p.send(p.next())
	}
	return p.out.Flush()
}

// envoyHeaders are those of each call from Envoy, after its :path.
var envoyHeaders = []hpack.HeaderField{
	{Name: ":method", Value: "POST"}, {Name: ":scheme", Value: "http"}, {Name: ":authority", Value: "turnike"},
	{Name: "content-type", Value: "application/grpc"}, {Name: "te", Value: "trailers"}, {Name: "grpc-timeout", Value: "5000m"},
	{Name: "x-envoy-internal", Value: "true"}, {Name: "x-forwarded-for", Value: "127.0.0.1"}, {Name: "x-envoy-expected-rq-timeout-ms", Value: "5000"},
}

// grpcPrefix is the size of what precedes a message: a flag for compression, and its length.
const grpcPrefix = 5

func (p *pipe) send(call *rpc) {
	p.block.Reset()
	for _, headers := range [][]hpack.HeaderField{{{Name: ":path", Value: call.method}}, envoyHeaders, call.metadata} {
		for _, header := range headers {
			_ = p.hpack.WriteField(header)
		}
	}
	_ = p.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: p.stream, BlockFragment: p.block.Bytes(), EndHeaders: true})
	_ = p.frames.WriteData(p.stream, true, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(call.message))), call.message...))
	call.sent, p.open[p.stream] = time.Now(), call
	p.stream += 2
}

func (p *pipe) take(frame http2.Frame) error {
	call := p.open[frame.Header().StreamID]
	switch f := frame.(type) {
	case *http2.DataFrame:
		call.answer = append(call.answer, f.Data()...)
		if p.unacknowledged += int(f.Length); p.unacknowledged > 1<<20 {
			_ = p.frames.WriteWindowUpdate(0, uint32(p.unacknowledged))
			p.unacknowledged = 0
		}
	case *http2.HeadersFrame:
		if f.StreamEnded() {
			delete(p.open, f.StreamID)
			return p.finish(call)
		}
	case *http2.SettingsFrame:
		if !f.IsAck() {
			return p.frames.WriteSettingsAck()
		}
	case *http2.GoAwayFrame, *http2.RSTStreamFrame:
		return fmt.Errorf("the server sent %v", f.Header())
	}
	return nil
}

func (p *pipe) finish(call *rpc) error {
	if len(call.answer) < grpcPrefix {
		return fmt.Errorf("%s ended in an error", call.method)
	}
	if call.read == nil {
		p.reports++
		return nil
	}
	p.waits = append(p.waits, time.Since(call.sent))
	if admitted, report := call.read(call.answer[grpcPrefix:]); !admitted {
		p.refused++
	} else if report != nil {
		p.send(report)
	}
	return nil
}
