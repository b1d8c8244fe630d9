package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/turnike/turnike/internal/activity"
	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/usage"
)

// DomainsAnswer lists the domains that the replica serves.
type DomainsAnswer struct {
	Domains []DomainNames `json:"domains"`
}

// DomainNames is a domain, with every name that its decisions can give a limit or a refusal.
type DomainNames struct {
	Name   string   `json:"name"`
	Limits []string `json:"limits"`
	// Balances are those of the limits that are balances, and count per one value.
	Balances []string `json:"balances"`
}

func (s *server) listDomains(c *call) error {
	var answer DomainsAnswer
	for _, name := range s.Engine.Domains() {
		domain, err := s.Engine.Domain(name)
		if err != nil {
			continue // A reload has just removed the domain.
		}
		names := DomainNames{Name: name, Limits: domain.Planner.Names()}
		if counts, err := usage.Of(s.Engine, name); err == nil {
			names.Balances = counts.Balances()
		}
		answer.Domains = append(answer.Domains, names)
	}
	return c.respond(answer)
}

// OverviewCall is the body of POST /v1/overview.
type OverviewCall struct {
	Domain string `json:"domain"`
	// Caller is as in UsageCall. If it is not empty, the rankings and the refusals have only that caller.
	Caller string `json:"caller,omitempty"`
}

func (s *server) showOverview(c *call) error {
	var input OverviewCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	if _, err := s.Engine.Domain(input.Domain); err != nil {
		return err
	}
	return c.respond(s.Activity.Overview(c.Context(), input.Domain, s.callerFilter(input)))
}

func (s *server) callerFilter(input OverviewCall) activity.CallerFilter {
	if input.Caller == "" {
		return nil
	}
	counts, err := usage.Of(s.Engine, input.Domain)
	if err != nil {
		// In envoyproxy/ratelimit's language a caller is a hash, which can be named only as it is shown.
		return func(_, caller string) bool { return caller == input.Caller }
	}
	return counts.Matcher(input.Caller)
}

func (s *server) listChanges(c *call) error {
	query, err := c.parseQuery("domain")
	if err != nil {
		return err
	}
	domain := query.Get("domain")
	if domain != "" {
		if _, err := s.Engine.Domain(domain); err != nil {
			return err
		}
	}
	return c.respond(s.Activity.Changes(c.Context(), domain))
}

// noteStoredCaller takes the caller of a count that a write has changed, and from it finds how the store has the caller
// that the operator gave: as it was given or, failing that, in another form such as a hash.
func (c *call) noteStoredCaller(given, stored []string) {
	switch {
	case len(given) == 1 && given[0] != "" && slices.Contains(stored, given[0]):
		c.storedCaller = given
	case len(given) == len(stored) && c.storedCaller == nil:
		c.storedCaller = stored
	}
}

// recordChange adds a write to the log of changes, with the details that the audit log has. err is the result of its
// handler. A call that surely changed nothing is left out.
func (s *server) recordChange(action string, client auth.Grant, c *call, err error) {
	if err != nil && !isStoreFailure(err) {
		return
	}
	change := activity.Change{Action: action, By: client.Name, Result: "ok", Details: detailsOf(c.auditFields)}
	if change.Details["dry_run"] != "" {
		return
	}
	if err != nil {
		change.Result = codeStoreUnavailable
	}
	change.Domain = change.Details["domain"]
	delete(change.Details, "domain")
	if len(c.storedCaller) > 0 {
		change.Caller = slices.Clone(c.storedCaller)
		delete(change.Details, "caller")
	}

	switch action {
	case "directory sync":
		s.Activity.Record(activity.Syncs, change)
	case "directory put", "directory delete":
		s.Activity.Record(activity.RowWrites, change)
	default:
		s.Activity.Record(activity.Writes, change)
	}
}

// detailsOf returns log fields as text, without those that are empty or false.
func detailsOf(fields []zapcore.Field) map[string]string {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	details := map[string]string{}
	for key, value := range encoder.Fields {
		if text := detailText(value); text != "" {
			details[key] = text
		}
	}
	return details
}

func detailText(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case bool:
		if !value {
			return ""
		}
	case time.Time:
		return value.UTC().Format(time.RFC3339)
	case []any:
		var texts []string
		for _, item := range value {
			texts = append(texts, detailText(item))
		}
		return strings.Join(texts, ",")
	}
	return fmt.Sprint(value)
}
