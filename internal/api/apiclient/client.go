// Package apiclient calls a running server's HTTP API for the command line, and words its errors in that line's terms.
package apiclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/server"
	"github.com/turnike/turnike/internal/sheet"
	"github.com/turnike/turnike/internal/textio"
)

// connectTimeout bounds each of dialing, the TLS handshake, and the wait for 100 Continue.
const connectTimeout = 10 * time.Second

var (
	errNotTurnike = errors.New("the answer is not Turnike's; check --server")
	errServerURL  = errors.New("--server must be a URL such as http://127.0.0.1:8080, with no user, password or query")
)

// Client says how to reach a server. Its fields are the command line's flags, which its errors name.
// A row's id or a caller may be a credential, so it goes in a call's body, and never in its URL.
type Client struct {
	// Server is the URL of the server's HTTP port.
	Server string
	// TokenFile holds the API token. If it is empty, Token is the token, if there is one.
	TokenFile, Token string
	// CAFile takes the place of the system's CA certificates. CertFile and KeyFile are for mutual TLS.
	CAFile, CertFile, KeyFile string
	// Timeout bounds a whole call.
	Timeout time.Duration
}

// Request is one call of the HTTP API. Query and Body may be nil.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	Body   io.Reader
	// Stream, if not nil, reads the body of a successful answer, which is then not kept.
	Stream func(io.Reader) error
}

// Answer is an answer that was a success, and arrived whole.
type Answer struct {
	Body []byte
}

// Decode reads the answer's JSON into out.
func (a *Answer) Decode(out any) error {
	if err := json.Unmarshal(a.Body, out); err != nil {
		return errNotTurnike
	}
	return nil
}

// Path appends segments to a path. It escapes them, so that none can be read as several segments, or as "..".
func Path(path string, segments ...string) string {
	for _, segment := range segments {
		path += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	return path
}

// Get asks for a path. query may be nil.
func (c *Client) Get(path string, query url.Values) (*Answer, error) {
	return c.Send(Request{Method: http.MethodGet, Path: path, Query: query})
}

// Post sends a value as JSON.
func (c *Client) Post(path string, value any) (*Answer, error) {
	return c.PostWithQuery(path, nil, value)
}

// PostWithQuery is Post with a query.
func (c *Client) PostWithQuery(path string, query url.Values, value any) (*Answer, error) {
	request, err := JSONRequest(path, value)
	if err != nil {
		return nil, err
	}
	request.Query = query
	return c.Send(request)
}

// JSONRequest returns the POST of a value.
func JSONRequest(path string, value any) (Request, error) {
	// An escape in a row's fields tells the server that a lookalike character is meant, so it must arrive as written.
	body, err := json.Marshal(value, jsontext.PreserveRawStrings(true))
	if err != nil {
		return Request{}, errors.New("an argument is not UTF-8")
	}
	return Request{Method: http.MethodPost, Path: path, Body: bytes.NewReader(body)}, nil
}

// Send makes one call. Any answer but a complete success is an error.
func (c *Client) Send(call Request) (*Answer, error) {
	if strings.Contains(call.Path, "//") || strings.HasSuffix(call.Path, "/") {
		return nil, errors.New("the domain or the table is empty")
	}
	serverURL, err := c.serverURL()
	if err != nil {
		return nil, err
	}
	transport, err := c.transport()
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout)
	defer cancel()
	request, err := c.newRequest(ctx, serverURL, call)
	if err != nil {
		return nil, err
	}

	// A bare transport uses no proxy, and follows no redirect.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w", serverURL.Host, err)
	}
	defer response.Body.Close()
	if call.Stream != nil && response.StatusCode == http.StatusOK {
		return &Answer{}, call.Stream(response.Body)
	}
	return readAnswer(response, serverURL.Host)
}

func (c *Client) serverURL() (*url.URL, error) {
	parsed, err := url.Parse(c.Server)
	if err != nil {
		return nil, errServerURL
	}
	isHTTP := parsed.Scheme == "http" || parsed.Scheme == "https"
	if !isHTTP || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(c.Server, "?#") {
		return nil, errServerURL
	}
	if parsed.Scheme == "http" && (c.CAFile != "" || c.CertFile != "") {
		return nil, errors.New("--ca-file and --cert-file need a --server that starts with https://")
	}
	return parsed, nil
}

func (c *Client) transport() (*http.Transport, error) {
	tlsConfig, err := server.ClientTLS(c.CAFile, c.CertFile, c.KeyFile)
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: connectTimeout}
	return &http.Transport{
		TLSClientConfig:       tlsConfig,
		DialContext:           dialer.DialContext,
		TLSHandshakeTimeout:   connectTimeout,
		ExpectContinueTimeout: connectTimeout,
		DisableKeepAlives:     true,
	}, nil
}

func (c *Client) newRequest(ctx context.Context, serverURL *url.URL, call Request) (*http.Request, error) {
	token, err := c.token()
	if err != nil {
		return nil, err
	}

	target := strings.TrimSuffix(serverURL.String(), "/") + call.Path
	request, err := http.NewRequestWithContext(ctx, call.Method, target, call.Body)
	if err != nil {
		return nil, errServerURL
	}
	request.URL.RawQuery = call.Query.Encode()
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	// net/http sets GetBody only for a body in memory. Any other may be
	// a long upload, which the server should be able to refuse before it starts.
	if request.Body != nil && request.GetBody == nil {
		request.Header.Set("Expect", "100-continue")
	}
	return request, nil
}

// token returns the API token from --token-file or else from the environment. It returns "" if neither is set.
func (c *Client) token() (string, error) {
	text := c.Token
	if c.TokenFile != "" {
		var err error
		text, err = textio.ReadFile(c.TokenFile)
		if err != nil {
			// Leave the path out, since the user may have given the token itself in its place.
			if pathErr, ok := errors.AsType[*os.PathError](err); ok {
				err = pathErr.Err
			}
			return "", fmt.Errorf("--token-file: %w", err)
		}
	}

	token := strings.TrimSpace(text)
	fileIsEmpty := c.TokenFile != "" && token == ""
	if fileIsEmpty || len(strings.Fields(token)) > 1 {
		return "", errors.New("--token-file or TURNIKE_API_TOKEN must hold one token alone, with no name or scopes")
	}
	if err := auth.CheckToken(token); err != nil {
		return "", fmt.Errorf("--token-file or TURNIKE_API_TOKEN: %w", err)
	}
	return token, nil
}

func readAnswer(response *http.Response, host string) (*Answer, error) {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("the answer from %s broke off: %w", host, err)
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNoContent {
		return &Answer{Body: body}, nil
	}

	var problem api.Problem
	if err := json.Unmarshal(body, &problem); err != nil || problem.Code == "" {
		return nil, fmt.Errorf("%s answered with status %d, and not as Turnike's API does; "+
			"check --server, and http:// or https:// in it", host, response.StatusCode)
	}
	if response.StatusCode == http.StatusNotFound {
		return nil, NotFoundError(describeProblem(&problem))
	}
	return nil, errors.New(describeProblem(&problem))
}

// NotFoundError says that the server lacks what a call names, such as a row.
type NotFoundError string

func (e NotFoundError) Error() string { return string(e) }

// parametersToFlags replaces the API's parameters, where a message names them, with the flags that set them.
var parametersToFlags = strings.NewReplacer(
	"allow_mass_delete=true", "--allow-mass-delete",
	"new_callers=true", "--new-callers",
	"whole=true", "--whole",
	"version=VERSION", "--row-version",
	"new_caller: true", "--new-caller",
)

// describeProblem returns the API's error message in the terms of the command line.
func describeProblem(problem *api.Problem) string {
	message := parametersToFlags.Replace(sheet.Printable(problem.Message))
	if problem.Code == "unauthorized" {
		message += "\nOn the command line, give it with --token-file or TURNIKE_API_TOKEN."
	}
	return message
}
