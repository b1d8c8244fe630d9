package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/turnike/turnike/filter"
)

// maxGRPCHeaderBytes is generous because a client's tracing headers can travel with Envoy's call,
// which must not fail because of them. grpc-go is lowering its default to 8 KiB.
const maxGRPCHeaderBytes = 16 << 20

// GRPC opens a port for RLS, ext_authz, ext_proc and gRPC health.
// Each function in customize may change the config of those services before they are built.
func (s *Server) GRPC(port Port, customize ...func(*filter.Config)) error {
	listener, tlsConfig, err := s.bind(port, handshakeOptions{alpn: "h2", clientAuth: tls.RequireAndVerifyClientCert})
	if err != nil {
		return err
	}

	closing := make(chan struct{})
	config := filter.Config{
		Closing:            closing,
		Engine:             s.engine,
		Log:                s.Log,
		Now:                s.NowMillis,
		Intake:             filter.NewIntake(),
		Health:             s.health.server,
		Options:            s.grpcOptions(tlsConfig),
		Failed:             s.Metrics.CallFailed,
		RedactForAccessLog: s.RecordingKey.Describe,
	}
	for _, change := range customize {
		change(&config)
	}
	grpcServer := filter.NewServer(config)

	s.ports = append(s.ports, boundPort{
		name:  port.Name,
		addr:  listener.Addr(),
		serve: func() error { return grpcServer.Serve(config.Intake.Listener(listener)) },
		stop: func(ctx context.Context) {
			cancelHardStop := context.AfterFunc(ctx, grpcServer.Stop)
			defer cancelHardStop()
			// Streams that outlast most of the time are ended cleanly, and settled in the rest of it.
			closeStreams := time.AfterFunc(stopTimeout*2/3, func() { close(closing) })
			defer closeStreams.Stop()
			grpcServer.GracefulStop()
		},
	})
	return nil
}

// grpcOptions returns the options of a gRPC port. tlsConfig is nil for a port without TLS.
func (s *Server) grpcOptions(tlsConfig *tls.Config) []grpc.ServerOption {
	creds := insecure.NewCredentials()
	if tlsConfig != nil {
		creds = credentials.NewTLS(tlsConfig)
	}

	options := []grpc.ServerOption{
		// Stopping waits for every handshake, which a silent client could otherwise draw out for two minutes.
		grpc.ConnectionTimeout(stopTimeout),
		grpc.MaxHeaderListSize(maxGRPCHeaderBytes),
		grpc.Creds(loggingCredentials{TransportCredentials: creds, log: s.sampledLog}),
	}
	if s.Tracer != nil {
		options = append(options, s.Tracer.GRPCOption())
	}
	return options
}

// loggingCredentials logs why a handshake failed. Without that line the failure is hard to notice,
// since an Envoy that cannot connect lets its requests pass and logs nothing.
type loggingCredentials struct {
	credentials.TransportCredentials
	log *zap.Logger
}

// ServerHandshake implements credentials.TransportCredentials.
func (c loggingCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	isTCPProbe := errors.Is(err, io.EOF) // A probe connects and sends nothing.
	if err != nil && !isTCPProbe {
		c.log.Warn("a TLS handshake failed on the gRPC port", zap.Stringer("client", raw.RemoteAddr()), zap.Error(err))
	}
	return conn, info, err
}
