package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
)

const (
	bytesPerMiB = 1 << 20
	// maxUpload is the largest body of a sync or an import, in bytes.
	maxUpload = 256 * bytesPerMiB
	// maxStall is how long an upload or an export may go without progress. Its total time has no bound.
	maxStall = 5 * time.Minute
)

// allowInvalidUTF8 is an option for all JSON in answers, because a caller's name is bytes, and need not be UTF-8.
var allowInvalidUTF8 = jsontext.AllowInvalidUTF8(true)

// call is one request under /v1/ from an authenticated client, with the means to answer it.
type call struct {
	*http.Request
	writer http.ResponseWriter
	client auth.Grant
	// auditFields are the details that the audit log gives of a write.
	auditFields []zap.Field
	// storedCaller, if set, is the write's caller as the store has it. The log of changes shows it in place of a hash.
	storedCaller []string
}

// readBody returns the whole of a small body.
func (c *call) readBody() ([]byte, error) {
	return io.ReadAll(c.newBodyReader(jsonapi.MaxSize))
}

// readJSON decodes the body. It ignores Content-Type, so that `curl -d` works.
func (c *call) readJSON(into any) error {
	body, err := c.readBody()
	if err != nil {
		return err
	}
	return jsonapi.Decode(body, into)
}

// uploadReader returns a reader of a large body, and replaces the server's timeouts with maxStall.
func (c *call) uploadReader() io.Reader {
	c.disableWriteTimeout()
	reader := c.newBodyReader(maxUpload)
	reader.deadlines = http.NewResponseController(c.writer)
	return reader
}

// disableWriteTimeout lets the call take as long as it needs to answer.
// The read timeout needs no such care, since net/http drops it at the end of the body.
func (c *call) disableWriteTimeout() {
	_ = http.NewResponseController(c.writer).SetWriteDeadline(time.Time{}) // Only a test's recorder has no deadlines.
}

func (c *call) newBodyReader(limit int64) *bodyReader {
	reader := &bodyReader{body: http.MaxBytesReader(c.writer, c.Body, limit), limit: limit}
	if c.ContentLength > limit {
		reader.err = bodyTooLarge(limit)
	}
	return reader
}

// bodyReader reads a request's body, up to a limit.
// It returns io.EOF only if the whole body arrived. Its other errors can be shown to the client.
type bodyReader struct {
	body  io.Reader
	limit int64
	// deadlines, if not nil, is used to give each read maxStall to finish.
	deadlines *http.ResponseController
	// err is the first error. Every later read returns it too.
	err error
}

// Read implements io.Reader.
func (r *bodyReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	if r.deadlines != nil {
		_ = r.deadlines.SetReadDeadline(time.Now().Add(maxStall)) // Only a test's recorder has no deadlines.
	}

	n, err := r.body.Read(p)
	_, overLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case overLimit:
		r.err = bodyTooLarge(r.limit)
	case err == nil || errors.Is(err, io.EOF):
		r.err = err
	default:
		r.err = model.BadInput("the body did not arrive whole")
	}
	return n, r.err
}

func bodyTooLarge(limit int64) *Problem {
	message := fmt.Sprintf("the body is larger than %d MiB", limit/bytesPerMiB)
	return newProblem(http.StatusRequestEntityTooLarge, "too_large", message)
}

// parseQuery returns the query, in which each of the known parameters may appear once.
// It refuses any other, so that a call with a misspelt dry_run never runs for real.
func (c *call) parseQuery(known ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return nil, badQuery(known)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, badQuery(known)
		}
	}
	return query, nil
}

func badQuery(known []string) error {
	if len(known) == 0 {
		return model.BadInput("this call takes no query; in an id, write ? as %%3F")
	}
	return model.BadInput("the query may have each of these once, and nothing else: %s", strings.Join(known, ", "))
}

// boolParam reads a boolean parameter. It is false if absent, and true if it has no value, as in ?dry_run.
func boolParam(query url.Values, name string) (bool, error) {
	text := query.Get(name)
	if text == "" {
		return query.Has(name), nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, model.BadInput("%s must be true or false", name)
	}
	return value, nil
}

// respond answers 200 with a JSON body. It returns nil, so that a handler can end with it.
func (c *call) respond(body any) error {
	writeJSON(c.writer, http.StatusOK, body)
	return nil
}

// respondEmpty answers 204. It returns nil, so that a handler can end with it.
func (c *call) respondEmpty() error {
	c.writer.WriteHeader(http.StatusNoContent)
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.MarshalWrite(w, body, allowInvalidUTF8); err != nil {
		return // The client has gone.
	}
	_, _ = io.WriteString(w, "\n")
}
