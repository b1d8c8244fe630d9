package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestGettingStarted(t *testing.T) {
	page, err := os.ReadFile("../../docs/start.md")
	check(t, err)
	commands := regexp.MustCompile(`(?m)^ *turnike ([^&>\n]*)`).FindAllStringSubmatch(string(page)+nextSteps, -1)
	edits := regexp.MustCompile("```yaml\n(.*)\n```").FindAllStringSubmatch(string(page), -1)
	if len(commands) < 10 || len(edits) < 2 {
		t.Fatalf("found only %d commands and %d edits", len(commands), len(edits))
	}
	folder := t.TempDir()
	run := func(args string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "turnike", strings.Fields(args)...)
		command.Dir = folder
		if out, err := command.CombinedOutput(); err != nil || regexp.MustCompile("warning|CHANGELOG").Match(out) {
			t.Fatalf("turnike %s: %v\n%s", args, err, out)
		}
	}
	for _, command := range commands {
		switch args := strings.Fields(command[1]); args[0] {
		case "init":
			run(command[1])
			folder = filepath.Join(folder, args[1])
		case "serve", "replay", "usage": // They need a server and traffic, so they are only parsed, with all the manual's commands.
		default:
			run(command[1])
		}
	}
	policy, err := os.ReadFile(filepath.Join(folder, "policy.yaml"))
	check(t, err)
	before, after, found := strings.Cut(string(policy), "# "+edits[0][1])
	if !found {
		t.Fatalf("the policy has no line # %s", edits[0][1])
	}
	for _, edit := range edits {
		check(t, os.WriteFile(filepath.Join(folder, "edited.yaml"), []byte(before+edit[1]+after), 0o600))
		run("check policy.yaml --against edited.yaml") // Leaving shadow needs no new Envoy config.
	}
	check(t, os.Rename(filepath.Join(folder, "edited.yaml"), filepath.Join(folder, "policy.yaml")))
	run("test")
}
