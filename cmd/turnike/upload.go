package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/turnike/turnike/internal/api/apiclient"
	"github.com/turnike/turnike/internal/terminal"
)

// uploadFlags are the flags of a command that sends CSV or JSON Lines to the server.
type uploadFlags struct {
	clientFlags
	DryRun bool `help:"Say what would change, and change nothing."`
	Whole  bool `help:"Trust a pipe to be complete, though its last line is not the end mark."`
}

// upload posts the named file to a path of the API. The name "-" means standard input.
func (f *uploadFlags) upload(name, path string, query url.Values) (*apiclient.Answer, error) {
	file, err := openFileOrStdin(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder", name)
	}

	// The end of a regular file is the end of the data. A pipe also ends when its writer dies.
	whole := f.Whole || info.Mode().IsRegular()
	query.Set("whole", strconv.FormatBool(whole))
	query.Set("dry_run", strconv.FormatBool(f.DryRun))
	request := apiclient.Request{Method: http.MethodPost, Path: path, Query: query, Body: io.NopCloser(file)}
	return f.client().Send(request)
}

// printSummary prints what an upload changed or, in a dry run, would change.
func (f *uploadFlags) printSummary(summary string) error {
	if f.DryRun {
		return terminal.PrintLine("Dry run, so nothing has changed: %s", summary)
	}
	return terminal.PrintLine("%s", summary)
}

func openFileOrStdin(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	return os.Open(name)
}
