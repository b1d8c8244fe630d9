package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/testbed"
)

// runTurnike runs a command that may fail.
func runTurnike(t *testing.T, args ...string) (stdout, stderr string, err error) {
	var errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "turnike", args...)
	cmd.Stderr = &errs
	out, err := cmd.Output()
	return string(out), errs.String(), err
}

func TestEveryOperatorCommandIsExplained(t *testing.T) {
	paths, err := filepath.Glob("../../docs/*.md")
	check(t, err)
	pages := ""
	for _, path := range paths {
		pages += textOf(t, path)
	}
	for _, command := range kong.Must(&operatorCmds{}).Model.Leaves(true) {
		help, _, err := runTurnike(t, append(strings.Fields(command.Path()), "--help")...)
		if example := "turnike " + command.Path() + " "; err != nil || !strings.HasPrefix(help, "Example") || !strings.Contains(pages, example) {
			t.Errorf("%s has no example in its help or in the docs: %v\n%s", command.Path(), err, help)
		}
		for _, flag := range command.Flags {
			if flag.Help == "" || !strings.Contains(help, "--"+flag.Name) {
				t.Errorf("the help does not explain --%s of %s", flag.Name, command.Path())
			}
		}
	}
}

func TestAClientCertificateStandsInForAToken(t *testing.T) {
	ca := testbed.NewAuthority(t)
	cert, key := ca.Issue("turnike")
	address := testbed.FreeAddr(t)
	serve := exec.CommandContext(t.Context(), "turnike", "serve", "--store", "memory", "--policy", "../../testdata/bench/policy.yaml",
		"--grpc-addr", "127.0.0.1:0", "--http-addr", address, "--http-tls-cert", cert, "--http-tls-key", key, "--http-tls-client-ca", ca.File,
		"--api-token-file", fileWith(t, "tokens", "support read cert:support.shop"))
	check(t, serve.Start())
	t.Cleanup(func() { _ = serve.Wait() }) // The test's end kills it.
	list := func(name string) string {
		cert, key := ca.Issue(name)
		stdout, stderr, _ := runTurnike(t, "override", "list", "bench", "--server", "https://"+address, "--ca-file", ca.File, "--cert-file", cert, "--key-file", key)
		return stdout + stderr
	}
	testbed.Await(t, "support may list", func() bool { return list("support.shop") == "No override is in force.\n" })
	expectIn(t, list("web.shop"), "needs the scope read, and cert:web.shop has check")
}

func TestABrokenExportLeavesNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		_, _ = w.Write([]byte("limit,used\nall,1\n"))
	}))
	defer server.Close()
	old := fileWith(t, "usage.csv", "old")
	for _, output := range []string{"-", old} {
		stdout, stderr, err := runTurnike(t, "usage", "export", "shop", "--server", server.URL, "--output", output)
		files, _ := os.ReadDir(filepath.Dir(old))
		if err == nil || stdout != "" || !strings.Contains(stderr, "broke off") || textOf(t, old) != "old" || len(files) != 1 {
			t.Errorf("to %s: got %v, %q, %q and the files %v", output, err, stdout, stderr, files)
		}
	}
}

func TestALargeExportIsPrintedWholeAndInOrder(t *testing.T) {
	var export strings.Builder
	for row := range 500_000 {
		fmt.Fprintf(&export, "all,%d\n", row)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(export.String()))
	}))
	defer server.Close()
	stdout, stderr, err := runTurnike(t, "usage", "export", "shop", "--server", server.URL)
	if err != nil || stdout != export.String() {
		t.Errorf("got %v, %q and %d bytes, want the %d that were sent", err, stderr, len(stdout), export.Len())
	}
}

func TestAnEscalationIsShownInWords(t *testing.T) {
	if row := usageRow(&api.Usage{Kind: "step1", Used: 1, Allow: new(int64(1))}); row[3] != "limit lowered" || row[4]+row[5] != "" {
		t.Errorf("the row is %q", row)
	}
}

func TestNoCommandPutsAKeyInAURL(t *testing.T) {
	urls := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		urls <- r.RequestURI
		w.WriteHeader(http.StatusNoContent)
	}))
	defer server.Close()
	for _, command := range []string{
		"directory put shop keys secret-1 {}", "directory get shop keys secret-1", "directory delete shop keys secret-1",
		"usage show shop secret-1", "usage reset shop secret-1", "usage adjust shop month secret-1 --set 1",
		"override set shop month secret-1 --allow 1 --until 1d", "override remove shop month secret-1",
	} {
		_, stderr, _ := runTurnike(t, append(strings.Fields(command), "--server", server.URL)...)
		if len(urls) == 0 {
			t.Fatalf("%s made no call: %s", command, stderr)
		}
		for len(urls) > 0 {
			if url := <-urls; strings.Contains(url, "secret") {
				t.Errorf("%s called %s", command, url)
			}
		}
	}
}

func TestADeleteSaysIfThereWasNoSuchRow(t *testing.T) {
	for want, statusOfGet := range map[string]int{"Deleted.": http.StatusServiceUnavailable, "No row had this id": http.StatusNotFound} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/rows/get" {
				w.WriteHeader(statusOfGet)
				fmt.Fprint(w, `{"code":"some_code","message":"some text"}`)
				return
			}
			w.WriteHeader(http.StatusNoContent)
		}))
		stdout, _, err := runTurnike(t, "directory", "delete", "shop", "keys", "k", "--server", server.URL)
		server.Close()
		if err != nil || !strings.Contains(stdout, want) {
			t.Errorf("got %q, %v, want %q", stdout, err, want)
		}
	}
}
