package e2e

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"

	"github.com/turnike/turnike/filter"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
)

// replica is a gRPC server on the rig's engine.
type replica struct {
	addr   string
	server *grpc.Server
	health *health.Server
	// frozen is the rig's lock of that name.
	frozen *sync.RWMutex
	// killed makes each connection's Close wait for Envoy.
	killed atomic.Bool
	// closing is the server's Closing.
	closing chan struct{}
}

// listen is for a server that a test may stop. No other test's server can then get its port.
func (r *rig) listen() net.Listener {
	listener, err := net.Listen("tcp", testbed.HeldAddr(r.t))
	r.must(err)
	return listener
}

func (r *rig) startReplica(options ...grpc.ServerOption) *replica {
	listener := r.listen()
	p := &replica{addr: listener.Addr().String(), health: health.NewServer(), frozen: &r.frozen, closing: make(chan struct{})}
	p.server = filter.NewServer(filter.Config{
		Engine: r.engine, Log: r.log, Now: r.clock.Load, Health: p.health, Options: options, Closing: p.closing,
		Failed: func(codes.Code) { r.failed.Add(1) }, RedactForAccessLog: recording.NewSharedKey(memory.New()).Describe,
	})
	go func() { _ = p.server.Serve(replicaListener{listener, p}) }() // It ends with Stop.
	r.t.Cleanup(p.server.Stop)
	return p
}

// kill stops the replica without draining, and returns when Envoy has seen its connections end. Until then Envoy
// could write a call to a dead connection, and would not retry that call.
func (p *replica) kill() {
	p.killed.Store(true)
	p.server.Stop()
}

// replicaListener accepts connections that a test can freeze or kill.
type replicaListener struct {
	net.Listener
	replica *replica
}

func (l replicaListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return replicaConn{conn, l.replica}, err
}

// Close waits while another test starts a program, whose copy of the socket would go on accepting connections.
func (l replicaListener) Close() error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return l.Listener.Close()
}

type replicaConn struct {
	net.Conn
	replica *replica
}

func (c replicaConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.replica.frozen.RLock()
	defer c.replica.frozen.RUnlock()
	return n, err
}

func (c replicaConn) Close() error {
	if c.replica.killed.Load() {
		// Close our half, and read until Envoy closes its half. An error means that the connection is gone already.
		_ = c.Conn.(*net.TCPConn).CloseWrite()
		_ = c.SetReadDeadline(time.Now().Add(patience))
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	return c.Conn.Close()
}
