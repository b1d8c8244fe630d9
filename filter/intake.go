package filter

import (
	"net"
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// maxInProgressPerCore is enough calls to keep a core busy while Redis is 20 ms away.
	maxInProgressPerCore = 1024
	// bytesPerYield is how much a connection reads before it lets others work: about twenty ordinary calls.
	bytesPerYield = 4 << 10
)

// Intake bounds a server's work in progress, by reading no more calls while too many are being decided.
//
// gRPC alone would start a goroutine for each call as fast as it can read them. In a flood, those goroutines would fill
// the memory and make every call late. Turning calls away is no help, since by default Envoy passes a request after an
// error. With an Intake the excess waits in the network and in Envoy, where it costs Turnike nothing, and connections
// take turns.
type Intake struct {
	limit      int64
	inProgress atomic.Int64
	// room is signalled when inProgress falls below the limit.
	room sync.Cond
}

// NewIntake returns an Intake with room for maxInProgressPerCore calls for each core.
func NewIntake() *Intake {
	return &Intake{limit: maxInProgressPerCore * int64(runtime.GOMAXPROCS(0)), room: sync.Cond{L: new(sync.Mutex)}}
}

// callStarted counts a call, and never blocks.
// The call must have been read in full, or it could never finish while its connection is paused.
func (in *Intake) callStarted() { in.inProgress.Add(1) }

func (in *Intake) callEnded() {
	if in.inProgress.Add(-1) == in.limit-1 {
		in.room.L.Lock()
		defer in.room.L.Unlock()
		in.room.Broadcast()
	}
}

// awaitRoom yields to the goroutines of calls that have been read, and returns once there is room for more calls.
func (in *Intake) awaitRoom() {
	runtime.Gosched()
	if in.inProgress.Load() < in.limit {
		return
	}
	in.room.L.Lock()
	defer in.room.L.Unlock()
	if in.inProgress.Load() >= in.limit {
		in.room.Wait()
	}
}

// Listener returns a listener whose connections read only as the Intake allows.
func (in *Intake) Listener(inner net.Listener) net.Listener { return intakeListener{inner, in} }

type intakeListener struct {
	net.Listener
	intake *Intake
}

func (l intakeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &intakeConn{Conn: conn, intake: l.intake}, nil
}

type intakeConn struct {
	net.Conn
	intake *Intake
	// readSinceYield is in bytes.
	readSinceYield int
}

func (c *intakeConn) Read(buffer []byte) (int, error) {
	if c.readSinceYield >= bytesPerYield {
		c.readSinceYield = 0
		c.intake.awaitRoom()
	}
	n, err := c.Conn.Read(buffer[:min(len(buffer), bytesPerYield)])
	c.readSinceYield += n
	return n, err
}
