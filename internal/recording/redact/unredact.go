package redact

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/planner"
)

// Unredacter returns a function that readies a recorded request to be decided by a policy.
//
// The function expands the request's skeletons. It also puts back each word of the path that this policy spells
// out, so that a route which is newer than the recording still matches. It is safe for concurrent use, and replaces the
// request's slices and does not write to them.
func Unredacter(p *planner.Planner) func(*model.Request) {
	publicTexts := publicTextsByStandIn(p.Env)
	words := wordsByHint(p.Env)
	return func(req *model.Request) {
		ExpandSkeletons(p, req)
		for standIn, entry := range SecretsOf(req) {
			if text := cmp.Or(words[entry], publicTexts[standIn]); text != "" {
				unredact(req, standIn, text)
			}
		}
	}
}

// wordsByHint lists the words of a policy that hideWord could have hidden.
func wordsByHint(env *expr.Env) map[string]string {
	words := map[string]string{}
	for _, word := range slices.Sorted(maps.Keys(env.Words())) { // If two share a hint, every run picks the same.
		for _, piece := range piecesOf(word) {
			if isRouteWord(piece) {
				words[hintOf(piece).String()] = piece
			}
		}
	}
	return words
}

// publicTextsByStandIn hashes all the text that a policy spells out, and the ids in the files of its public tables.
// It is for the recordings of the first release, whose stand-ins have no Key.
func publicTextsByStandIn(env *expr.Env) map[string]string {
	texts := map[string]string{}
	add := func(text string) {
		if strings.ContainsFunc(text, needsJSONEscape) {
			return // It could not be put back into a body as it is.
		}
		standIn, _ := unkeyedStandIn(text)
		texts[standIn] = text
	}

	for literal := range env.Words() {
		add(literal)
	}
	for _, table := range env.Tables {
		if table.Secret {
			continue
		}
		for record := range table.FileRecords() {
			add(table.ID(table.Row(record)))
		}
	}
	return texts
}

func needsJSONEscape(char rune) bool { return char < ' ' || char == '"' || char == '\\' }

// unredact replaces a stand-in with its text throughout a request.
func unredact(req *model.Request, standIn, text string) {
	// This escaping means the same in a path and in a query, which "+" for a space would not.
	escaped := strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
	req.Path = strings.ReplaceAll(req.Path, standIn, escaped)

	req.Body.Text = strings.ReplaceAll(req.Body.Text, standIn, text)
	req.Attributes = strings.ReplaceAll(req.Attributes, standIn, text)
	req.Identity = unredactEntries(req.Identity, standIn, text)

	req.Headers = slices.Clone(req.Headers)
	for i, header := range req.Headers {
		req.Headers[i].Value = strings.ReplaceAll(header.Value, standIn, text)
	}
	req.Descriptors = slices.Clone(req.Descriptors)
	for i, descriptor := range req.Descriptors {
		req.Descriptors[i].Entries = unredactEntries(descriptor.Entries, standIn, text)
	}
}

func unredactEntries(entries []model.Entry, standIn, text string) []model.Entry {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		entries[i].Value = strings.ReplaceAll(entry.Value, standIn, text)
	}
	return entries
}
