package route

import (
	"net/http"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/query"
)

// MaxOverrides bounds the methods that one request can name. Each costs a match, and no honest client names this many.
const MaxOverrides = 4

// OverridingMethods lists, in upper case, the other methods that a POST names, as Rails and Laravel let it.
// It looks in a form's body only where the proxy has sent that. It lists at most one more than MaxOverrides.
func OverridingMethods(req *model.Request) []string {
	if !strings.EqualFold(req.Method, http.MethodPost) {
		return nil
	}

	var methods []string
	add := func(list string) {
		for method := range strings.SplitSeq(list, ",") {
			method = strings.TrimSpace(method)
			if method != "" && len(methods) <= MaxOverrides {
				methods = append(methods, strings.ToUpper(method))
			}
		}
	}
	for _, header := range req.Headers {
		if slices.Contains(model.MethodOverrideHeaders, header.Name) {
			add(header.Value)
		}
	}
	addFields := func(form string) {
		for pair := range strings.SplitSeq(form, "&") {
			key, value, _ := strings.Cut(pair, "=")
			if query.CouldMeanKey(query.Unescape(key), model.MethodOverrideKey) {
				add(query.Unescape(value))
			}
		}
	}
	addFields(query.Of(req.Path))
	if req.Body.Text != "" && mayBeForm(req.Headers.Get("content-type")) {
		addFields(req.Body.Text)
	}
	return methods
}

// mayBeForm reports whether an upstream may read a body as a form. Rack does so if it has no content type.
func mayBeForm(contentType string) bool {
	return contentType == "" || model.MediaType(contentType) == "application/x-www-form-urlencoded"
}
