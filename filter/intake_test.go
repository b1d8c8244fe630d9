package filter

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAConnectionIsNotReadWhileTooManyCallsAreInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		intake := NewIntake()
		for range intake.limit {
			intake.callStarted()
		}
		envoy, server := net.Pipe()
		var sent atomic.Int64
		go func() {
			defer envoy.Close()
			for range 10 {
				n, _ := envoy.Write(make([]byte, bytesPerYield))
				sent.Add(int64(n))
			}
		}()
		go func() { _, _ = io.Copy(io.Discard, &intakeConn{Conn: server, intake: intake}) }()

		synctest.Wait()
		if got := sent.Load(); got != bytesPerYield {
			t.Errorf("%d bytes were read from a full server, want one turn", got)
		}
		intake.callEnded()
		synctest.Wait()
		if got := sent.Load(); got != 10*bytesPerYield {
			t.Errorf("%d bytes were read once there was room", got)
		}
	})
}
