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
	if name, found := findRepeatedFile(names); found {
		return fmt.Errorf("%s is named twice, and its requests would count twice", name)
	}
	for _, name := range names {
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

// findRepeatedFile returns the first name that is the same as an earlier one, or leads to the same file.
func findRepeatedFile(names []string) (name string, found bool) {
	seen := map[string]bool{}
	bySize := map[int64][]os.FileInfo{} // There can be thousands of files, and only those of one size need comparing.
	for _, name := range names {
		if seen[name] {
			return name, true
		}
		seen[name] = true

		info, err := os.Stat(name)
		if err != nil {
			continue // Reading the file will report it.
		}
		if slices.ContainsFunc(bySize[info.Size()], func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return name, true
		}
		bySize[info.Size()] = append(bySize[info.Size()], info)
	}
	return "", false
}
