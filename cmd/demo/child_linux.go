package main

import "syscall"

// childAttributes keeps Ctrl-C for the runner to act on, and has the kernel end a child whose runner is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
