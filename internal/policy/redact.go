package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
)

// Redact returns a request as a recording may hold it, on which the policy decides as on the original.
//
// It keeps only the headers, query parameters and identity that the policy reads. Wherever a credential stood, a
// stand-in does, which Secrets maps to its hash. A credential is what the policy looks up in a secret table,
// any id in such a table, the token of Authorization, and the client's own text that a limit counts per.
// Bodies, and attributes of type json, become shapes: see Unshape.
func (p *Policy) Redact(req *model.Request) model.Request {
	r := redaction{env: p.env, doubtful: map[string]bool{}}
	r.collect(p, req)
	out := model.Request{Domain: req.Domain, Peek: req.Peek, Method: req.Method, Host: req.Host, Address: req.Address, Event: req.Event}
	out.Path = r.path(req.Path)
	for _, header := range req.Headers {
		if slices.Contains(p.needs.Facts, model.Fact{Kind: model.FactHeader, Name: header.Name}) {
			out.Headers = append(out.Headers, model.Header{Name: header.Name, Value: r.header(header)})
		}
	}
	for _, part := range p.env.Identity {
		if value, ok := (&model.Descriptor{Entries: req.Identity}).Get(part.Name); ok {
			if part.Secret {
				value = r.hide(value)
			}
			out.Identity = append(out.Identity, model.Entry{Key: part.Name, Value: value})
		}
	}
	for _, d := range req.Descriptors {
		d.Entries = slices.Clone(d.Entries)
		for i, entry := range d.Entries {
			if d.Entries[i].Value = r.words(entry.Value); !p.env.ReadsEntry(entry.Key) {
				d.Entries[i].Value = ""
			}
		}
		out.Descriptors = append(out.Descriptors, d)
	}
	if out.Body.State = req.Body.State; r.readsBody {
		out.Body.Text = string(r.body(req.Body.Text))
	} else if len(req.Body.Text) > p.needs.MaxBody {
		out.Body.State = model.BodyTooLarge
	}
	out.Attributes = r.attributes(req.Attributes)
	out.Secrets = r.secrets
	return out
}

// RedactOutcome returns an outcome as a recording may hold it: with only the headers that the policy reads, and
// with its stand-in in place of each name that a slot is released by.
func (p *Policy) RedactOutcome(outcome *model.Outcome) model.Outcome {
	r := redaction{env: p.env}
	f := expr.Frame{Outcome: outcome, Status: outcome.Status}
	out := model.Outcome{Status: outcome.Status, BytesReceived: outcome.BytesReceived}
	for _, header := range outcome.Headers {
		fact := slices.Index(p.env.Facts, model.Fact{Kind: model.FactResponseHeader, Name: header.Name})
		if fact < 0 {
			continue
		}
		value := r.header(header)
		for _, l := range p.ordered {
			if l.release == nil || !slices.Contains(l.release.ResponseFacts, fact) {
				continue
			}
			if name, _, _ := l.release.Text(&f); name != "" && name != header.Value && strings.Count(value, name) == 1 {
				value = strings.Replace(value, name, r.hide(name), 1)
			} else {
				value = r.hide(header.Value)
			}
			break
		}
		out.Headers = append(out.Headers, model.Header{Name: header.Name, Value: value})
	}
	return out
}

// Reads lists the query parameters, descriptor entries and JSON keys that Redact keeps.
func (p *Policy) Reads() []string { return p.env.Reads() }

type redaction struct {
	env *expr.Env
	// doubtful holds what is (true) or could be (false) a credential in this request.
	doubtful  map[string]bool
	readsBody bool
	secrets   map[string]string
}

// collect finds the credentials, also those that would show under another method or in one part of a repeated header.
func (r *redaction) collect(p *Policy, req *model.Request) {
	trial := *req
	trial.Wiring = nil
	for i, method := range append([]string{req.Method}, p.env.Routes.Methods()...) {
		trial.Method = method
		pl, err := p.start(&trial, 0)
		if err != nil {
			return
		}
		f := &pl.frame
		for _, credential := range p.env.Credentials(nil, f) {
			r.doubtful[credential] = true
		}
		r.readsBody = r.readsBody || i == 0 && f.Body != ""
		// A limit that does not apply today may count per a credential all the same.
		for _, scope := range scopes(f) {
			f.Scope = scope
			for _, part := range p.clientParts {
				text, _, _ := part.Text(f)
				if _, seen := r.doubtful[text]; !seen {
					r.doubtful[text] = false
				}
			}
		}
		pl.Free()
	}
}

func scopes(f *expr.Frame) []expr.Scope {
	all := []expr.Scope{{}}
	for _, r := range f.Match.Routes {
		all = append(all, expr.Scope{Route: r})
	}
	for i := range f.Request.Descriptors {
		all = append(all, expr.Scope{Descriptor: &f.Request.Descriptors[i]})
	}
	return all
}

// StandIn returns what a recording holds in a secret's place, and the secret's hash as a directory writes it.
// Users' recordings hold both, so neither may change.
func StandIn(secret string) (standIn, hash string) {
	sum := sha256.Sum256([]byte(secret))
	digits := hex.EncodeToString(sum[:])
	return "secret-" + digits[:16], "sha256:" + digits
}

func (r *redaction) hide(credential string) string {
	if credential == "" {
		return ""
	}
	standIn, hash := StandIn(credential)
	if r.secrets == nil {
		r.secrets = map[string]string{}
	}
	r.secrets[standIn] = hash
	return standIn
}

func (r *redaction) isSecret(word string) bool {
	surely, perhaps := r.doubtful[word]
	known, public := r.env.Knows(word)
	return word != "" && (surely || known || perhaps && !public)
}

func (r *redaction) word(word string) string {
	if r.isSecret(word) || r.holdsKnown(word) {
		return r.hide(word)
	}
	return word
}

// holdsKnown finds an id of a secret table inside a word, such as a URL or "key=…;", where the policy never looks for one.
func (r *redaction) holdsKnown(word string) bool {
	for _, marks := range []string{`/\?&#;:="'`, `/\?&#;:="'.@`} {
		for piece := range strings.FieldsFuncSeq(word, func(c rune) bool { return strings.ContainsRune(marks, c) }) {
			if len(piece) < len(word) && len(piece) >= shortestSecret {
				if known, _ := r.env.Knows(piece); known {
					return true
				}
			}
		}
	}
	return false
}

// shortestSecret is the least that is looked for inside other text. What is shorter turns up there by chance.
const shortestSecret = 8

var (
	listItem = regexp.MustCompile(`[^,\s]+`)
	// A path's segments are parted as any upstream might part them.
	pathBreak = regexp.MustCompile(`(?i)[/\\]|%2f|%5c`)
)

// counted returns text as the policy counts it or looks it up, if that only changes its case or trims it.
// All spellings then get one stand-in, and share a count in a replay as they did live.
func (r *redaction) counted(text string) string {
	trimmed := strings.TrimSpace(text)
	for _, form := range []string{text, trimmed, strings.ToLower(text), strings.ToLower(trimmed), strings.ToUpper(text), strings.ToUpper(trimmed)} {
		if _, ok := r.doubtful[form]; ok && r.isSecret(form) {
			return form
		}
	}
	return text
}

// words hides the credentials in text. If one is cut out of it in a way that cannot be followed, all of it is hidden.
func (r *redaction) words(text string) string {
	if counted := r.counted(text); r.isSecret(counted) {
		if strings.Contains(counted, ",") {
			return listItem.ReplaceAllStringFunc(counted, r.hide) // Any item may be a credential of its own.
		}
		return r.hide(counted)
	}
	lower := strings.ToLower(listItem.ReplaceAllStringFunc(text, func(word string) string {
		if r.isSecret(word) {
			return ""
		}
		return word
	}))
	for word := range r.doubtful {
		if len(word) >= shortestSecret && strings.Contains(lower, strings.ToLower(word)) && r.isSecret(word) {
			return listItem.ReplaceAllStringFunc(text, r.hide)
		}
	}
	return listItem.ReplaceAllStringFunc(text, r.word)
}

func (r *redaction) header(h model.Header) string {
	parts := strings.Split(h.Value, ",")
	_, countsPer := r.doubtful[h.Value]
	if h.Name == "cookie" && !countsPer {
		if kept := r.cutOutCookies(h.Value); kept != "" {
			return kept
		}
	}
	switch {
	case h.Name == "authorization" || h.Name == "proxy-authorization":
		for i, part := range parts {
			if words := strings.Fields(part); len(words) > 1 && authScheme.MatchString(words[0]) && !r.isSecret(words[0]) {
				parts[i] = words[0] + " " + r.hide(strings.TrimSpace(strings.TrimSpace(part)[len(words[0]):]))
			} else {
				parts[i] = r.hide(strings.TrimSpace(part))
			}
		}
	case h.Name == "cookie" || h.Name == "set-cookie" || len(parts) > 1 && countsPer:
		for i, part := range parts {
			parts[i] = r.hide(strings.TrimSpace(part))
		}
	default:
		return r.words(h.Value)
	}
	return strings.Join(parts, ",")
}

// cutOutCookies returns only the cookies whose value the policy cuts out of the header, each with its name and a stand-in.
func (r *redaction) cutOutCookies(header string) string {
	var kept []string
	for pair := range strings.SplitSeq(header, ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if _, cutOut := r.doubtful[value]; cutOut && value != "" {
			kept = append(kept, r.words(name)+"="+r.hide(value))
		}
	}
	return strings.Join(kept, "; ")
}

var authScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,19}$`)

func (r *redaction) path(target string) string {
	target, _, _ = strings.Cut(target, "#")
	path, query, _ := strings.Cut(target, "?")
	segment := func(raw string) string {
		plain, err := url.PathUnescape(raw)
		if err != nil {
			plain = raw
		}
		if hidden := r.words(plain); hidden != plain {
			return url.PathEscape(hidden)
		}
		return raw
	}
	var out strings.Builder
	breaks := pathBreak.FindAllString(path, -1)
	for i, raw := range pathBreak.Split(path, -1) {
		if out.WriteString(segment(raw)); i < len(breaks) {
			out.WriteString(breaks[i])
		}
	}
	if whole := strings.Split(path, "/"); len(whole) <= len(breaks) && slices.ContainsFunc(whole, r.isWholeSecret) {
		// A credential holds an escaped slash itself.
		for i := range whole {
			whole[i] = segment(whole[i])
		}
		out.Reset()
		out.WriteString(strings.Join(whole, "/"))
	}
	separator := "?"
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); pair != "" && r.env.ReadsQuery(expr.UnescapeQuery(key)) {
			out.WriteString(separator + key + "=" + url.QueryEscape(r.words(expr.UnescapeQuery(value))))
			separator = "&"
		}
	}
	return out.String()
}

func (r *redaction) isWholeSecret(segment string) bool {
	plain, _ := url.PathUnescape(segment)
	return strings.ContainsAny(plain, `/\`) && r.isSecret(plain)
}

func (r *redaction) attributes(raw string) string {
	if raw == "" {
		return ""
	}
	var fields []string
	for key, value := range gjson.Parse(raw).ForEach {
		i := slices.IndexFunc(r.env.Attributes, func(a expr.Attribute) bool { return a.Name == key.Str })
		switch text := value.Raw; {
		case i < 0:
		case r.env.Attributes[i].Type == "json" && value.Type != gjson.Null:
			if value.Type == gjson.String {
				text = value.Str
			}
			fields = append(fields, key.Raw+":"+string(asJSONString(nil, string(r.body(text)), true)))
		case value.Type == gjson.String:
			fields = append(fields, key.Raw+":"+string(asJSONString(nil, r.words(value.Str), true)))
		default:
			fields = append(fields, key.Raw+":"+text)
		}
	}
	return "{" + strings.Join(fields, ",") + "}"
}
