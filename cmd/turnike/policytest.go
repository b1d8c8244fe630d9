package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policytest"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/terminal"
)

type testCmd struct {
	Paths []string `arg:"" name:"path" default:"." help:"Timelines (NAME.test.yaml), their policies, or folders to search. The default is this folder."`
	Only  string   `placeholder:"TEXT" help:"Run only the tests whose name holds this."`
}

func (*testCmd) Help() string {
	return `Example:
  turnike test policy.yaml

with policy.test.yaml beside it:
  tests:
    - name: sixty a minute
      send: GET /items
      steps:
        - {times: 60, expect: allowed}
        - expect: {refused_by: per-ip, headers: {retry-after: 60}}
        - wait: 1m
        - expect: allowed`
}

// Run runs every selected test, even after a failure or a file that does not load, and reports all errors at the end.
func (c *testCmd) Run() error {
	files, err := c.findFiles()
	if err != nil {
		return err
	}

	var errs []error
	var ran, failed int
	for _, file := range files {
		tests, err := policytest.Load(file)
		errs = append(errs, err)

		for _, test := range tests {
			if !c.selects(test.Name) {
				continue
			}
			ran++
			failure := test.Run(context.Background(), memory.New())
			if failure != nil {
				failed++
			}
			errs = append(errs, printTestResult(file, test.Name, failure))
		}
	}

	if failed > 0 {
		errs = append(errs, fmt.Errorf("%d of %d failed", failed, ran))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if ran == 0 {
		return fmt.Errorf("no test's name holds %q", c.Only)
	}
	return terminal.PrintLine("%d passed", ran)
}

// findFiles returns the test files that the arguments name, sorted, and each only once.
func (c *testCmd) findFiles() ([]string, error) {
	var files []string
	for _, path := range c.Paths {
		found, err := policytest.Find(path)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

// selects reports whether a test's name contains the text of --only, in any case.
func (c *testCmd) selects(name string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(c.Only))
}

func printTestResult(file, name string, failure error) error {
	if failure != nil {
		return terminal.PrintLine("FAIL  %s: %s\n%v\n", file, name, failure)
	}
	return terminal.PrintLine("ok    %s: %s", file, name)
}
