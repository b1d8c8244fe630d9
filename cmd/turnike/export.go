package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/turnike/turnike/internal/bulk"
)

// writeExport copies an export to the file that --output names, or to standard output.
// One that breaks off leaves nothing in either.
func writeExport(output string, export io.Reader) error {
	var err error
	if output == "" || output == "-" {
		err = printWhole(export)
	} else {
		err = replaceFile(output, export)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the export broke off")
	}
	return err
}

// printWhole prints content once all of it has been read, since the reader of a pipe cannot tell a part from the whole.
func printWhole(content io.Reader) error {
	var spool bulk.Spool
	defer spool.Close()
	if _, err := io.Copy(spoolWriter{&spool}, content); err != nil {
		return err
	}
	for _, piece := range spool.All {
		if _, err := os.Stdout.Write(piece); err != nil {
			return err
		}
	}
	return spool.Err()
}

// spoolWriter adds each write to a spool, as a record with no key.
type spoolWriter struct{ spool *bulk.Spool }

func (w spoolWriter) Write(piece []byte) (int, error) {
	w.spool.Add(nil, piece)
	return len(piece), nil
}

// replaceFile writes a file atomically: whatever fails, the path has either the old content or all of the new.
// An existing file keeps its mode, and a new one is private to its owner.
func replaceFile(path string, content io.Reader) error {
	mode := os.FileMode(0o600)
	if existing, err := os.Lstat(path); err == nil {
		mode = existing.Mode()
	}
	if !mode.IsRegular() {
		return fmt.Errorf("%s must be a regular file, since it is replaced", path)
	}

	temp, err := os.CreateTemp(filepath.Dir(path), ".export-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) // After a successful rename there is nothing left to remove.

	_, writeErr := io.Copy(temp, content)
	if err := errors.Join(writeErr, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
