package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/explain"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/terminal"
)

const (
	// maxExplainTimes is the highest value of --times.
	maxExplainTimes = 1_000_000
	// explainEndYear is the first year that --at may not be in.
	explainEndYear = 2200
)

type explainCmd struct {
	policyFlags
	creditFlag
	Domain     string   `help:"The policy to ask, if there are several and the host does not tell."`
	IP         string   `default:"192.0.2.1" placeholder:"ADDRESS" help:"The client's address (default ${default})."`
	At         timeFlag `placeholder:"TIME" help:"The time of the request: a date, an RFC 3339 time, or a span from now."`
	Times      int      `default:"1" placeholder:"N" help:"Explain the last of so many at once, none of which has ended."`
	Identity   []string `sep:"none" placeholder:"NAME=VALUE" help:"What an auth filter found out. Repeats."`
	Descriptor []string `sep:"none" placeholder:"KEY=VALUE,…" help:"A descriptor of your own Envoy config. Repeats."`
	Event      string   `placeholder:"NAME" help:"An event, in place of a request."`
	Attributes string   `placeholder:"JSON" help:"The event's attributes."`
	JSON       bool     `help:"Print JSON."`
	Request    []string `arg:"" optional:"" passthrough:"" help:"The request as for curl, after all the flags above. It is never sent."`
}

func (*explainCmd) Help() string {
	return `Examples:
  turnike explain --policy policy.yaml --directory directory.yaml \
    curl https://api.example.com/items -H 'Authorization: Bearer KEY'
  turnike explain --policy policy.yaml --ip 2001:db8::1 --times 61 -X POST /login
  turnike explain --policy policy.yaml --event frame --attributes '{"connection":"c1"}'

The request has a URL or a bare path, and any of curl's -X, -H, -d, --data-raw,
--data-binary, --data-urlencode, --json, -F, -T, -G, --url-query, -I, -u,
--oauth2-bearer, -b, -A, -e and --compressed. Flags for output, time-outs, TLS
and proxies are ignored. The path is taken as it is spelt.`
}

func (c *explainCmd) Validate() error {
	if c.Times < 1 || c.Times > maxExplainTimes {
		return fmt.Errorf("--times must be from 1 to %d", maxExplainTimes)
	}
	return nil
}

func (c *explainCmd) Run() error {
	input, err := c.parseRequest()
	if err != nil {
		return err
	}
	set, err := c.load()
	if err != nil {
		return err
	}
	if err := c.giveCredit(set); err != nil {
		return err
	}
	policy, err := c.choosePolicy(set, input.Host)
	if err != nil {
		return err
	}

	input.Domain = policy.Domain
	req, err := input.Model()
	if err != nil {
		// The error names the JSON field, and the user wrote a flag.
		return errors.New(strings.ReplaceAll(err.Error(), "remote_address is", "--ip is"))
	}
	now, err := c.requestTime()
	if err != nil {
		return err
	}

	decision, err := c.decide(set, &req, now)
	if err != nil {
		return err
	}
	report, err := explain.New(policy, &req, now, decision)
	if err != nil {
		return err
	}
	return c.print(report)
}

// parseRequest builds the request from the flags and the curl arguments. It leaves the domain empty.
func (c *explainCmd) parseRequest() (*jsonapi.Request, error) {
	curlArgs := c.Request
	if len(curlArgs) > 0 && curlArgs[0] == "--" {
		curlArgs = curlArgs[1:]
	}

	// An event, or descriptors alone, need no HTTP request.
	var input jsonapi.Request
	needsHTTPRequest := c.Event == "" && len(c.Descriptor) == 0
	if needsHTTPRequest || len(curlArgs) > 0 {
		var err error
		input, err = explain.Curl(curlArgs, os.Stdin)
		if err != nil {
			return nil, err
		}
		input.RemoteAddress = c.IP
	}

	input.Event = c.Event
	input.Attributes = jsontext.Value(c.Attributes)
	if c.Attributes != "" && !input.Attributes.IsValid() {
		return nil, errors.New(`--attributes must be a JSON object, such as '{"connection":"c1"}'`)
	}

	for _, pair := range c.Identity {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errors.New("write --identity NAME=VALUE")
		}
		input.Identity = append(input.Identity, model.Entry{Key: name, Value: value})
	}
	for _, text := range c.Descriptor {
		descriptor, err := parseDescriptorFlag(text)
		if err != nil {
			return nil, err
		}
		input.Descriptors = append(input.Descriptors, descriptor)
	}
	return &input, nil
}

// parseDescriptorFlag reads one value of --descriptor, such as "plan=free,user=ann".
func parseDescriptorFlag(text string) (jsonapi.Descriptor, error) {
	var descriptor jsonapi.Descriptor
	for pair := range strings.SplitSeq(text, ",") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return jsonapi.Descriptor{}, errors.New("write --descriptor KEY=VALUE,KEY=VALUE")
		}
		descriptor.Entries = append(descriptor.Entries, jsonapi.Entry{Key: strings.TrimSpace(key), Value: value})
	}
	return descriptor, nil
}

// choosePolicy returns the policy that --domain names.
// Without that flag it returns the only policy, or else the only one that lists the request's host.
func (c *explainCmd) choosePolicy(set *loader.Set, host string) (*loader.Policy, error) {
	if c.Domain == "" && len(set.Policies) == 1 {
		return set.Policies[0], nil
	}

	var domains []string
	var matches []*loader.Policy
	for _, policy := range set.Policies {
		domains = append(domains, policy.Domain)
		if c.matchesPolicy(policy, host) {
			matches = append(matches, policy)
		}
	}
	if len(matches) != 1 {
		return nil, fmt.Errorf("--domain must name one of the policies: %s", strings.Join(domains, ", "))
	}
	return matches[0], nil
}

func (c *explainCmd) matchesPolicy(policy *loader.Policy, host string) bool {
	if c.Domain != "" {
		return policy.Domain == c.Domain
	}
	return model.MatchHost(policy.Planner.Needs().Hosts, host)
}

// requestTime returns the time of --at, or else the present, in Unix milliseconds.
func (c *explainCmd) requestTime() (int64, error) {
	at := time.Time(c.At)
	if at.IsZero() {
		return time.Now().UnixMilli(), nil
	}
	if at.UnixMilli() <= 0 || at.Year() >= explainEndYear {
		return 0, fmt.Errorf("--at must lie between 1970 and %d", explainEndYear)
	}
	return at.UnixMilli(), nil
}

// decide decides the request as often as --times says, starting from an empty store. It returns the last decision.
func (c *explainCmd) decide(set *loader.Set, req *model.Request, now int64) (*model.Decision, error) {
	eng, err := engine.New(engine.Config{Store: memory.New(), Planners: set.Planners()})
	if err != nil {
		return nil, err
	}
	domain, err := eng.Domain(req.Domain)
	if err != nil {
		return nil, err
	}

	var decision model.Decision
	for range c.Times {
		if err := domain.Decide(context.Background(), req, now, &decision); err != nil {
			return nil, err
		}
	}
	return &decision, nil
}

func (c *explainCmd) print(report *explain.Report) error {
	if !c.JSON {
		_, err := fmt.Print(report)
		return err
	}
	text, err := json.Marshal(report, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return terminal.PrintLine("%s", text)
}
