package accesslog

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// podPrefix is that of `kubectl logs --prefix`.
	podPrefix = `\[pod/\S+\] `
	// composePrefix is that of `docker compose logs`, which has colours on a terminal.
	composePrefix = `(\x1b\[[\d;]*m)*[\w.-]+ +\| ?(\x1b\[0m ?)?`
	// journalPrefix is that of syslog, and of journalctl's short formats: a time, a host and a program.
	journalPrefix = `(` + journalTime + `) \S+ [^\s:\[]+(\[\d+\])?: `
	// journalTime takes any word for a month or a weekday, since journalctl writes them in the user's language.
	journalTime = `\S+ +\d+ \d\d:[\d:.]+|\d{4}-\d\d-\d\dT\S+|\S+ \d{4}-\d\d-\d\d [\d:]+ \S+|` +
		`\d+\.\d+|\[ *\d+\.\d+\]`
)

var (
	// sourcePrefix matches what a tool puts before a line to say where it came from.
	sourcePrefix = regexp.MustCompile(`^(` + podPrefix + `|` + composePrefix + `|` + journalPrefix + `)`)
	// timePrefix matches what --timestamps and container runtimes put before a line.
	timePrefix = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\S+ (std(out|err) F )?`)
)

// trimSource returns the line that a proxy wrote, without a sourcePrefix, and out of the JSON in which Docker and
// `journalctl -o json` wrap it.
func trimSource(line string) string {
	switch {
	case strings.HasPrefix(line, `{"log":"`):
		return strings.TrimSpace(gjson.Get(line, "log").Str)
	case strings.HasPrefix(line, "{") && strings.Contains(line, `"__CURSOR"`):
		return strings.TrimSpace(gjson.Get(line, "MESSAGE").Str)
	case strings.HasPrefix(line, "{"), strings.HasPrefix(line, "[20") && !strings.Contains(line, "]: "):
		return line // Most lines are spared the regular expression.
	default:
		return line[len(sourcePrefix.FindString(line)):]
	}
}

// trimTime removes what timePrefix matches.
func trimTime(line string) string {
	if !strings.HasPrefix(line, "2") {
		return line
	}
	return line[len(timePrefix.FindString(line)):]
}
