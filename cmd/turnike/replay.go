package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/replay"
	"github.com/turnike/turnike/internal/replay/report"
	"github.com/turnike/turnike/internal/terminal"
)

const replayOutputBuffer = 64 << 10

// replayCmd is `turnike replay`. It plays traffic under a set of rules and reports on it. To try a change, it also
// plays the traffic under the rules in use, which are called the baseline, and reports on the difference.
type replayCmd struct {
	policyFlags
	creditFlag
	Store   string   `default:"memory" placeholder:"URL" help:"memory (the default), or a Redis URL. Replay uses keys of its own, and deletes them."`
	JSON    bool     `help:"Print one decision a line, in place of the summary."`
	HTML    string   `placeholder:"FILE.html" help:"Also write the summary as one page, with charts."`
	Top     uint16   `default:"10" placeholder:"N" help:"How many callers each list shows."`
	Traffic []string `arg:"" help:"Recordings, access logs or JSON Lines, plain or gzip; - is standard input."`

	Against          []string  `group:"Trying a change" placeholder:"OLD" help:"The policies in use, as a file or folder. Show who gains and who loses. Repeats."`
	AgainstDirectory []string  `group:"Trying a change" placeholder:"[DOMAIN=]FILE" help:"The directory in use, if --directory is a changed one. Repeats."`
	MaxNewlyRefused  tolerance `group:"Trying a change" placeholder:"N|P%" help:"Exit with 1 if the change refuses more than this of what was admitted before."`
	AllowUnjudged    bool      `group:"Trying a change" help:"Let --max-newly-refused pass although the traffic lacks what some limit needs, lacks lines, or was decided otherwise live."`

	Map         []string `group:"Access logs" sep:"none" placeholder:"FACT=FIELD" help:"Read a fact from a field of the log, as in header.x-api-key=api_key. Repeats."`
	TextFormat  string   `group:"Access logs" placeholder:"FORMAT" help:"Envoy's format string, if a text log does not have a default one."`
	Descriptor  []string `group:"Access logs" sep:"none" placeholder:"KEY=FIELD,KEY:=TEXT" help:"Give each request a descriptor with these entries. Repeats."`
	TrustedHops uint8    `group:"Access logs" placeholder:"N" help:"Take the client from X-Forwarded-For, behind this many proxies in front of Envoy."`
}

// Help returns the examples that --help shows.
func (*replayCmd) Help() string {
	return `Examples:
  turnike replay --policy policy.yaml --directory directory.yaml traffic.jsonl
  kubectl logs deploy/gateway | turnike replay --policy policy.yaml --html report.html -
  turnike replay --policy new.yaml --against old.yaml --max-newly-refused 0.1% traffic.jsonl`
}

// Validate rejects flags that make no sense together.
func (c *replayCmd) Validate() error {
	if c.MaxNewlyRefused.given() && !c.hasBaseline() {
		return errors.New("--max-newly-refused needs --against")
	}
	// With its value forgotten, --html would take the name of a traffic file, and overwrite that.
	extension := strings.ToLower(filepath.Ext(c.HTML))
	if c.HTML != "" && extension != ".html" && extension != ".htm" {
		return errors.New("--html needs the name of the page to write, ending in .html")
	}
	return nil
}

func (c *replayCmd) hasBaseline() bool { return len(c.Against) > 0 || len(c.AgainstDirectory) > 0 }

// Run loads the rules, reads all the traffic, plays it, and reports.
func (c *replayCmd) Run() error {
	rules, err := c.load()
	if err != nil {
		return err
	}
	baseline, err := c.loadBaseline()
	if err != nil {
		return err
	}
	if err := c.giveCredit(rules, baseline); err != nil {
		return err
	}

	bar := terminal.NewProgress(c.JSON)
	defer bar.Clear()
	input, err := c.readTraffic(rules, baseline, bar)
	if err != nil {
		return err
	}
	defer input.Close()

	// From here on the stores have keys to delete, so neither a signal nor a closed pipe may end the process at once.
	// With SIGPIPE handled, a write to a closed pipe returns an error.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	run := &replayRun{input: input, report: report.New(input), bar: bar}
	run.player, err = openScratchPlayer(c.Store, rules)
	if err != nil {
		return err
	}
	defer run.player.close()
	if baseline != nil {
		run.baseline, err = openScratchPlayer(c.Store, baseline)
		if err != nil {
			return err
		}
		defer run.baseline.close()
	}

	summary, err := c.playAndPrint(ctx, run, rules)
	if errors.Is(err, syscall.EPIPE) {
		return context.Canceled // The output's reader has gone, as `head` does.
	}
	if err != nil {
		return err
	}

	fmt.Fprint(os.Stderr, summary.CaveatsText())
	if run.report.AllSkipped() {
		return errors.New("no request in the traffic is for these policies")
	}
	return errors.Join(c.writePage(summary), c.gate(run.report, summary.LacksFacts, input.MissingShare()))
}

// loadBaseline returns the rules in use, or nil if no change is being tried. Of the policies and the directory, the
// one that has no --against flag is the same as in the rules being tried.
func (c *replayCmd) loadBaseline() (*loader.Set, error) {
	if !c.hasBaseline() {
		return nil, nil
	}
	flags := c.policyFlags
	if len(c.Against) > 0 {
		flags.Policy = c.Against
	}
	if len(c.AgainstDirectory) > 0 {
		flags.Directory = c.AgainstDirectory
	}
	baseline, err := flags.load()
	if err != nil {
		return nil, fmt.Errorf("the rules of --against do not load:\n%w", err)
	}
	return baseline, nil
}

// playAndPrint plays the traffic, and prints either each decision or the summary to standard output.
func (c *replayCmd) playAndPrint(ctx context.Context, run *replayRun, rules *loader.Set) (*report.Summary, error) {
	out := bufio.NewWriterSize(os.Stdout, replayOutputBuffer)
	if c.JSON {
		run.decisions = report.NewDecisionWriter(out, len(c.Traffic) > 1)
	}
	if err := run.playAll(ctx); err != nil {
		_ = out.Flush() // The decisions so far are still wanted, but the first error is the one to report.
		return nil, err
	}

	summary := run.report.Summarize(rules.Policies, run.player.Unended(), int(c.Top))
	if !c.JSON {
		if _, err := out.WriteString(summary.Text()); err != nil {
			return nil, err
		}
	}
	return summary, out.Flush()
}

// writePage writes the file of --html, if that flag is given.
func (c *replayCmd) writePage(summary *report.Summary) error {
	if c.HTML == "" {
		return nil
	}
	var page bytes.Buffer
	if err := summary.HTML(&page); err != nil {
		return err
	}
	return os.WriteFile(c.HTML, page.Bytes(), 0o600) // The page names customers.
}

// replayRun is one pass over the traffic.
type replayRun struct {
	input  *replay.Reader
	player *scratchPlayer
	// baseline is nil unless a change is being tried.
	baseline *scratchPlayer

	report *report.Report
	// decisions is nil without --json.
	decisions *report.DecisionWriter
	bar       *terminal.Progress
}

// playAll plays every line, until the first error.
func (r *replayRun) playAll(ctx context.Context) error {
	r.bar.Start("replaying", r.input.Count)
	defer r.bar.Clear()
	for line := range r.input.Lines() {
		if err := r.play(ctx, line); err != nil {
			return err
		}
		r.bar.Add(1)
	}
	return r.input.Close()
}

func (r *replayRun) play(ctx context.Context, line *replay.Line) error {
	result, err := r.player.Play(ctx, line)
	if err != nil {
		return err
	}

	var baselineResult *replay.Result
	if r.baseline != nil {
		played, err := r.baseline.Play(ctx, line)
		if err != nil {
			return fmt.Errorf("%w (under the rules of --against)", err)
		}
		baselineResult = &played
	}

	r.report.Add(line, result, baselineResult)
	if r.decisions == nil {
		return nil
	}
	return r.decisions.Write(line, result, baselineResult)
}

// scratchPlayer is a player with a store of its own, which starts empty and shares no key with a live server.
type scratchPlayer struct {
	*replay.Player
	store io.Closer
}

func openScratchPlayer(storeURL string, rules *loader.Set) (*scratchPlayer, error) {
	scratch, err := openScratchStore(storeURL)
	if err != nil {
		return nil, err
	}
	e, err := engine.New(engine.Config{Store: scratch, Planners: rules.Planners()})
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return &scratchPlayer{Player: replay.NewPlayer(e), store: scratch}, nil
}

// close deletes the store's keys, or warns that it could not.
func (p *scratchPlayer) close() {
	if err := p.store.Close(); err != nil {
		fmt.Fprintln(os.Stderr, "warning:", err)
	}
}
