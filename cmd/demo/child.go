package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// child returns a command that is killed when ctx ends, and that the user's TURNIKE_* variables do not reach.
func child(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TURNIKE_") })
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, childAttributes()
	return cmd
}

// runServer runs a program that is not meant to end, and says how it did.
func runServer(cmd *exec.Cmd) error {
	runtime.LockOSThread() // Linux takes the thread that started a process for its parent.
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return fmt.Errorf("%s has ended", cmd.Args[0])
}

// awaitHealth waits until /healthz at a URL answers 200.
func awaitHealth(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, fmt.Errorf("%s was not healthy within a minute", url))
	defer cancel()
	for {
		if a, err := (call{url: url, route: "GET /healthz"}).send(ctx); err == nil && a.status == http.StatusOK {
			return nil
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// listen opens each port on loopback, or a free one where it is 0 or taken.
func listen(ports ...int) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, port := range ports {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
				return nil, err
			}
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

// reserve finds addresses, as listen does, for another process to open.
func reserve(ports ...int) ([]string, error) {
	listeners, err := listen(ports...)
	var addresses []string
	for _, l := range listeners {
		addresses = append(addresses, l.Addr().String())
		_ = l.Close() // Nothing has connected.
	}
	return addresses, err
}
