package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"syscall"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic"
)

type replayCmd struct {
	policyFlags
	Store   string `default:"memory" placeholder:"URL" help:"memory (the default), or a Redis URL. Replay uses keys of its own, and deletes them."`
	JSON    bool   `help:"Print one decision a line, in place of the summary."`
	Traffic string `arg:"" help:"JSON Lines, plain or gzip; - is standard input."`
}

func (*replayCmd) Help() string {
	return `Example:
  turnike replay --policy policy.yaml --directory directory.yaml traffic.jsonl`
}

func (c *replayCmd) Run() error {
	r, err := c.load()
	if err != nil {
		return err
	}
	lines, err := c.read()
	if err != nil {
		return err
	}

	// From here on there are keys to delete, also when the output's reader has gone.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A write then fails, and does not end the process.
	s, err := openScratchStore(c.Store)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := s.Close(); closeErr != nil {
			fmt.Fprintln(os.Stderr, "warning:", closeErr)
		}
	}()
	e, err := engine.New(engine.Config{Store: s, Planners: r.Planners()})
	if err != nil {
		return err
	}

	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	var summary traffic.Summary
	printJSON := traffic.JSONLines(out)
	err = traffic.Replay(ctx, e, lines, func(line *traffic.Line, d *model.Decision) error {
		if summary.Add(line, d); c.JSON {
			return printJSON(line, d)
		}
		return nil
	})
	if err == nil && !c.JSON {
		_, err = out.WriteString(summary.String())
	}
	if err = cmp.Or(err, out.Flush()); errors.Is(err, syscall.EPIPE) {
		return context.Canceled
	}
	fmt.Fprint(os.Stderr, summary.Notes())
	return err
}

func (c *replayCmd) read() (iter.Seq[*traffic.Line], error) {
	if c.Traffic == "-" {
		return traffic.Read("stdin", os.Stdin)
	}
	f, err := os.Open(c.Traffic)
	if err != nil {
		return nil, fmt.Errorf("cannot read the traffic: %w", err)
	}
	defer func() { _ = f.Close() }()
	return traffic.Read(c.Traffic, f)
}
