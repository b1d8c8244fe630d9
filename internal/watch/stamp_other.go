//go:build !linux

package watch

import "io/fs"

func sameInodeTime(_, _ fs.FileInfo) bool { return true }

func hasWriter(string) bool { return false }
