package jsonapi

import (
	"reflect"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/model"
)

func parse(text string) (model.Request, error) {
	var r Request
	if err := Decode([]byte(text), &r); err != nil {
		return model.Request{}, err
	}
	return r.Model()
}

func withLimit(limit string) string {
	return `{"descriptors":[{"entries":[{"key":"k"}],"limit":` + limit + `}]}`
}

func TestIdentity(t *testing.T) {
	want := []model.Entry{{Key: "sub", Value: "a"}, {Key: "seats", Value: "1500"}, {Key: "id", Value: "12345678901234567891"}, {Key: "paid", Value: "true"}}
	for _, rest := range []string{`"event":"e"`, `"descriptors":[{"entries":[{"key":"k"}]}]`, `"method":"GET","path":"/","remote_address":"192.0.2.1"`} {
		req, err := parse(`{"identity":{"sub":"a","seats":1.5e3,"id":12345678901234567891,"paid":true,"none":null},` + rest + `}`)
		if err != nil || !reflect.DeepEqual(req.Identity, want) || !req.Proxy.Sends(model.Identity{Name: "sub"}.Fact()) {
			t.Errorf("%s: got %v, %v", rest, req.Identity, err)
		}
	}
}

func TestOverride(t *testing.T) {
	req, err := parse(withLimit(`{"requests_per_unit":0,"unit":"second","unit_multiplier":30}`))
	if err != nil || *req.Descriptors[0].Limit != (model.DescriptorLimit{Unit: model.UnitSecond, Units: 30}) {
		t.Errorf("got %+v, %v", req, err)
	}
}

func TestBadIdentityOrOverride(t *testing.T) {
	for text, want := range map[string]string{
		`{"event":"e","identity":[]}`:                                          "must be an object",
		`{"event":"e","identity":{"a":[1]}}`:                                   `"a" must be a string`,
		`{"event":"e","identity":{"a":1e999}}`:                                 "too large",
		`{"event":"e","identity":{"a":1,"a":2}}`:                               "twice",
		withLimit(`{"unit":"HOUR"}`):                                           "needs requests_per_unit",
		withLimit(`{"requests_per_unit":1,"unit":"EON"}`):                      "needs a unit",
		withLimit(`{"requests_per_unit":1,"unit":"HOUR","unit_multiplier":0}`): "unit_multiplier must be",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
