package api

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
	"github.com/turnike/turnike/internal/traffic/wire"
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
		Request   specBody `yaml:"requestBody"`
		Responses map[string]specBody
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
		if ref := "#/components/schemas/" + name; err == nil {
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
	operation, known := spec.Paths[request.URL.Path][strings.ToLower(request.Method)]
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
		if slices.Sort(documented); !slices.Equal(documented, slices.Sorted(slices.Values(built))) {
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
		"Check": wire.Request{}, "Descriptor": wire.Descriptor{}, "Entry": wire.Entry{}, "Settle": settleCall{}, "Release": releaseCall{},
		"Decision": checkAnswer{}, "Limit": wire.Limit{}, "Problem": problem{}, "Headers": struct{}{},
	}
	for name, schema := range spec.Components.Schemas {
		same(name, slices.Collect(maps.Keys(schema.Properties)), wire.Keys(reflect.TypeOf(types[name])))
	}
}

func TestEveryDocumentedAnswerCanHappen(t *testing.T) {
	spec, err := loadSpec()
	check(t, err)
	redis := testbed.StartRedis(t)
	open, down := local(t), onRedis(t, redis.URL)
	good := map[string]string{
		"/v1/check":   with(chat, `"descriptors":[{"entries":[{"key":"k","value":"v"}],"hits_addend":2}]`),
		"/v1/settle":  `{"ticket":"` + open.check(chat, true).Ticket + `"}`,
		"/v1/release": `{"domain":"accounts","id":"a"}`,
	}
	redis.Stop()
	replicas := map[int]*replica{401: newReplica(t, memory.New(), Config{Tokens: tokens(t, "t")}), 403: newReplica(t, memory.New(), Config{}), 503: down}
	bodies := map[int]string{400: "{}", 413: strings.Repeat(" ", wire.MaxSize+1)}
	for path, operations := range spec.Paths {
		for method, operation := range operations {
			for code := range operation.Responses {
				status, err := strconv.Atoi(code)
				check(t, err)
				cmp.Or(replicas[status], open).call(status, strings.ToUpper(method)+" "+path, cmp.Or(bodies[status], good[path]))
			}
		}
	}
	if open.call(200, "GET /openapi.yaml", "") != string(openAPI) {
		t.Error("the file is not served as it is")
	}
}
