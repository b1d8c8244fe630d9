//go:build !linux

package main

import "syscall"

// childAttributes leaves a child in the terminal's process group, so that its signals reach a child whose runner is killed.
func childAttributes() *syscall.SysProcAttr { return nil }
