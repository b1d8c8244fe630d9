package api

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/turnike/turnike/internal/activity"
	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
)

type specBody struct {
	Ref     string `yaml:"$ref"`
	Content map[string]struct {
		Schema struct {
			Ref string `yaml:"$ref"`
		}
	}
}

type specFile struct {
	Paths map[string]map[string]struct {
		Description string
		Request     specBody `yaml:"requestBody"`
		Responses   map[string]specBody
	}
	Components struct {
		Responses map[string]specBody
		Schemas   map[string]struct{ Properties map[string]any }
	}
	compiled map[string]*jsonschema.Schema
}

var loadSpec = sync.OnceValues(func() (*specFile, error) {
	spec := &specFile{compiled: map[string]*jsonschema.Schema{}}
	var document any
	compiler := jsonschema.NewCompiler()
	err := cmp.Or(yaml.Unmarshal(openAPI, spec), yaml.Unmarshal(openAPI, &document))
	err = cmp.Or(err, compiler.AddResource("urn:api", document))
	for name := range spec.Components.Schemas {
		if err == nil {
			ref := "#/components/schemas/" + name
			spec.compiled[ref], err = compiler.Compile("urn:api" + ref)
		}
	}
	return spec, err
})

func (s *specFile) validate(ref, text string) error {
	if ref == "" {
		return nil
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return err
	}
	return s.compiled[ref].Validate(value)
}

// conforms reports whether the OpenAPI file allows an answer and, if the call succeeded, its request.
func conforms(request *http.Request, body string, answer *httptest.ResponseRecorder) error {
	spec, err := loadSpec()
	if err != nil {
		return err
	}
	method, path, _ := strings.Cut(request.Pattern, " ")
	operation, known := spec.Paths[path][strings.ToLower(method)]
	if !known {
		return spec.validate("#/components/schemas/Problem", answer.Body.String())
	}
	response, known := operation.Responses[strconv.Itoa(answer.Code)]
	if response.Ref != "" {
		response = spec.Components.Responses[strings.TrimPrefix(response.Ref, "#/components/responses/")]
	}
	mediaType, _, _ := strings.Cut(answer.Header().Get("Content-Type"), ";")
	content, typed := response.Content[mediaType]
	if !known || !typed && answer.Body.Len()+len(response.Content) > 0 {
		return fmt.Errorf("the OpenAPI file has no %d answer of type %q", answer.Code, mediaType)
	}
	if answer.Code < 300 {
		err = spec.validate(operation.Request.Content["application/json"].Schema.Ref, body)
	}
	return cmp.Or(err, spec.validate(content.Schema.Ref, answer.Body.String()))
}

func TestOpenAPIHasExactlyOurRoutesAndKeys(t *testing.T) {
	spec, err := loadSpec()
	check(t, err)
	same := func(what string, documented, built []string) {
		slices.Sort(documented)
		if !slices.Equal(documented, slices.Sorted(slices.Values(built))) {
			t.Errorf("%s: the file has %v, and the code %v", what, documented, built)
		}
	}
	var documented, built []string
	for path, operations := range spec.Paths {
		for method := range operations {
			documented = append(documented, strings.ToUpper(method)+" "+path)
		}
	}
	for _, r := range new(server).routes() {
		built = append(built, r.method+" "+r.path)
	}
	same("routes", documented, built)

	types := map[string]any{
		"Whoami": whoamiAnswer{},

		"Check": jsonapi.Request{}, "Descriptor": jsonapi.Descriptor{}, "Entry": jsonapi.Entry{}, "Settle": settleCall{}, "Release": releaseCall{},
		"Decision": checkAnswer{}, "Limit": jsonapi.Limit{}, "Problem": Problem{}, "Headers": struct{}{},
		"DescriptorLimit": jsonapi.Override{}, "Note": note{}, "UsageCall": UsageCall{}, "HistoryCall": HistoryCall{},
		"UsageAnswer": UsageAnswer{}, "Usage": Usage{}, "Period": Period{},
		"Count": Count{}, "Adjust": AdjustCall{}, "ImportAnswer": ImportAnswer{}, "Override": ShownOverride{}, "SetOverride": OverrideCall{}, "OverridesAnswer": OverridesAnswer{},
		"Credit": CreditCall{}, "CreditAnswer": CreditAnswer{},
		"FindOverrides": FindOverridesCall{}, "FoundOverrides": FoundOverrides{},
		"Target": Target{}, "Lift": LiftCall{}, "DomainsAnswer": DomainsAnswer{}, "OverviewCall": OverviewCall{}, "Overview": activity.Overview{}, "Changes": activity.Changes{},
		"Row": Row{}, "RowCall": RowCall{}, "Fields": struct{}{}, "FieldsOrRow": struct{}{}, "SyncAnswer": SyncAnswer{},
	}
	for name, schema := range spec.Components.Schemas {
		same(name, slices.Collect(maps.Keys(schema.Properties)), jsonapi.Keys(reflect.TypeOf(types[name])))
	}
}

// sample is a call that succeeds, and a target for which it conflicts.
type sample struct{ target, body, conflict string }

const shopCount = `{"domain":"shop","limit":"month","caller":"acme"}`

var samples = map[string]sample{
	"POST /v1/check":                             {body: with(chat, `"identity":{"a":1},"descriptors":[{"entries":[{"key":"k","value":"v"}],"hits_addend":2,"limit":{"requests_per_unit":1,"unit":"HOUR"}}]`)},
	"POST /v1/release":                           {body: `{"domain":"accounts","id":"a"}`},
	"POST /v1/usage/show":                        {body: shopCount},
	"POST /v1/usage/history":                     {body: shopCount},
	"POST /v1/usage/reset":                       {body: shopCount},
	"POST /v1/usage/adjust":                      {body: with(shopCount, `"add":1`)},
	"GET /v1/usage/export":                       {target: "/v1/usage/export?domain=shop"},
	"POST /v1/usage/import":                      {target: "/v1/usage/import?domain=shop", body: "limit,caller,used\nmonth,acme,1\n"},
	"POST /v1/credit/add":                        {body: `{"domain":"shop","limit":"credits","caller":"acme","amount":5,"id":"a"}`},
	"GET /v1/overrides":                          {target: "/v1/overrides?domain=shop"},
	"POST /v1/overrides/find":                    {body: `{"domain":"shop"}`},
	"POST /v1/overrides/set":                     {body: with(shopCount, `"allow":1,"until":"2027-01-01T00:00:00Z"`)},
	"POST /v1/overrides/lift":                    {body: with(shopCount, `"until":"2027-01-01T00:00:00Z"`)},
	"POST /v1/overrides/block":                   {body: with(shopCount, `"until":"2027-01-01T00:00:00Z"`)},
	"POST /v1/overview":                          {body: `{"domain":"shop"}`},
	"GET /v1/changes":                            {target: "/v1/changes?domain=shop"},
	"POST /v1/overrides/remove":                  {body: shopCount},
	"GET /v1/directory/{domain}/{table}/{id}":    {target: "/v1/directory/shop/customers/acme?details"},
	"PUT /v1/directory/{domain}/{table}/{id}":    {target: "/v1/directory/shop/customers/acme?version=3", body: `{"monthly":1}`, conflict: "/v1/directory/shop/customers/acme?version=1"},
	"DELETE /v1/directory/{domain}/{table}/{id}": {target: "/v1/directory/shop/customers/other", conflict: "/v1/directory/shop/customers/acme?version=1"},
	"POST /v1/sync/{domain}/{table}":             {target: "/v1/sync/shop/keys?whole&allow_mass_delete", body: "id\n", conflict: "/v1/sync/shop/keys?whole"},
	"GET /v1/directory/{domain}":                 {target: "/v1/directory/shop"},
	"POST /v1/rows/get":                          {body: `{"domain":"shop","table":"customers","id":"acme"}`},
	"POST /v1/rows/put":                          {target: "/v1/rows/put?version=3", body: `{"domain":"shop","table":"customers","id":"acme","fields":{"monthly":1}}`, conflict: "/v1/rows/put?version=1"},
	"POST /v1/rows/delete":                       {body: `{"domain":"shop","table":"customers","id":"versioned"}`, conflict: "/v1/rows/delete?version=1"},
	"POST /v1/init/{domain}":                     {target: "/v1/init/shop"},
}

// eachOperation visits every operation of the file, with a sample that succeeds on r.
func eachOperation(r *testServer, headers []string, visit func(method string, s sample, description string, statuses []int)) {
	spec, err := loadSpec()
	check(r.t, err)
	r.call(204, "PUT /v1/directory/shop/customers/acme?version=2", `{"monthly":100}`, headers...)
	r.call(204, "PUT /v1/directory/shop/customers/versioned?version=2", `{}`, headers...)
	for path, operations := range spec.Paths {
		for method, operation := range operations {
			method = strings.ToUpper(method)
			s := samples[method+" "+path]
			s.target = cmp.Or(s.target, path)
			switch path {
			case "/v1/settle":
				var v verdict
				check(r.t, json.Unmarshal([]byte(r.call(200, "POST /v1/check", invoice, headers...)), &v))
				s.body = `{"ticket":"` + v.Ticket + `"}`
			case "/v1/overrides/remove":
				r.call(200, "POST /v1/overrides/set", samples["POST /v1/overrides/set"].body, headers...)
			}
			var statuses []int
			for _, code := range slices.Sorted(maps.Keys(operation.Responses)) {
				status, err := strconv.Atoi(code)
				check(r.t, err)
				statuses = append(statuses, status)
			}
			visit(method, s, operation.Description, statuses)
		}
	}
}

func TestEveryDocumentedAnswerCanHappen(t *testing.T) {
	server := testbed.StartRedis(t)
	open, down, bare := local(t), onRedis(t, server.URL), local(t)
	server.Stop()
	// A directory that is new since the store went down cannot be read.
	shop := testpolicy.Load(t, "testdata/shop.yaml")
	down.Directory.Attach(nil)
	down.Directory.Attach(map[string]*directory.Directory{"shop": shop.Directory()})
	bare.Directory = nil
	bare.server = NewServer(bare.Config)
	replicas := map[int]*testServer{401: newReplica(t, memory.New(), Config{Tokens: tokens(t, "a-long-enough-token")}), 403: newReplica(t, memory.New(), Config{}), 404: bare, 503: down}

	eachOperation(open, nil, func(method string, s sample, _ string, statuses []int) {
		for _, status := range statuses {
			target, body := s.target, s.body
			switch status {
			case 400:
				path, _, _ := strings.Cut(target, "?")
				target, body = path+"?wrong", "[]"
			case 409:
				target = s.conflict
			case 413:
				request := httptest.NewRequestWithContext(t.Context(), method, "http://localhost"+target, strings.NewReader(body))
				request.ContentLength = maxUpload + 1
				answer := httptest.NewRecorder()
				open.server.Handler.ServeHTTP(answer, request)
				if answer.Code != status {
					t.Errorf("%s %s: got %d, want %d", method, target, answer.Code, status)
				}
				continue
			}
			cmp.Or(replicas[status], open).call(status, method+" "+target, body)
		}
	})
	if open.call(200, "GET /openapi.yaml", "") != string(openAPI) {
		t.Error("the file is not served as it is")
	}
}

func TestEachCallNeedsItsDocumentedScope(t *testing.T) {
	r := newReplica(t, memory.New(), Config{Tokens: tokens(t, "a check the-token-for-check\nb read the-token-for-read\nc directory the-token-for-directory\nd admin the-token-for-admin")})
	eachOperation(r, []string{"Authorization", "Bearer the-token-for-admin"}, func(method string, s sample, description string, statuses []int) {
		if !strings.HasPrefix(s.target, "/v1/") {
			return
		}
		for _, scope := range auth.AllScopes.Names() {
			status := 403
			if scope == "admin" || strings.Contains(description, " "+scope) {
				status = statuses[0]
			}
			r.call(status, method+" "+s.target, s.body, "Authorization", "Bearer the-token-for-"+scope)
		}
	})
	r.call(404, "PUT /v1/directory/shop/"+url.PathEscape(directory.OverridesTable)+"/month:acme", `{"allow":1}`, "Authorization", "Bearer the-token-for-directory")
}
