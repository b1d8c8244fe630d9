package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/replay"
	"github.com/turnike/turnike/internal/replay/accesslog"
	"github.com/turnike/turnike/internal/terminal"
)

// readTraffic reads and checks all the traffic files. baseline may be nil. The caller must close the reader.
func (c *replayCmd) readTraffic(rules, baseline *loader.Set, bar *terminal.Progress) (*replay.Reader, error) {
	logConfig := accesslog.Config{
		TextFormat:  c.TextFormat,
		Map:         c.Map,
		Descriptors: c.Descriptor,
		TrustedHops: int(c.TrustedHops),
	}
	planners := rules.Planners()
	if baseline != nil {
		planners = slices.Concat(planners, baseline.Planners())
	}
	for _, planner := range planners {
		logConfig.Needs = append(logConfig.Needs, planner.Needs())
	}

	input, err := replay.NewReader(logConfig)
	if err != nil {
		return nil, err
	}
	if err := readTrafficFiles(input, c.Traffic, bar); err != nil {
		return nil, errors.Join(err, input.Close())
	}
	return input, nil
}

func readTrafficFiles(input *replay.Reader, names []string, bar *terminal.Progress) error {
	for i, name := range names {
		for _, earlier := range names[:i] {
			if sameFile(name, earlier) {
				return fmt.Errorf("%s is named twice, and its requests would count twice", name)
			}
		}
		if err := readTrafficFile(input, name, bar); err != nil {
			return err
		}
	}
	return input.Check()
}

// readTrafficFile reads one file, or standard input if the name is "-".
func readTrafficFile(input *replay.Reader, name string, bar *terminal.Progress) error {
	if name == "-" {
		return input.Read("stdin", bar.Reading(os.Stdin))
	}
	file, err := os.Open(name)
	if err != nil {
		return fmt.Errorf("cannot read the traffic: %w", err)
	}
	defer file.Close()
	return input.Read(name, bar.Reading(file))
}

// sameFile reports whether two names are the same, or lead to the same file.
func sameFile(a, b string) bool {
	// A file that cannot be found has no info, and is then the same as no other.
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return a == b || os.SameFile(infoA, infoB)
}
