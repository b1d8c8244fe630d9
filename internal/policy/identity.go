package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
)

// compileIdentity returns the parts of a caller's identity, which expressions read as identity.NAME.
func (c *compiler) compileIdentity() []expr.Identity {
	var parts []expr.Identity
	for _, entry := range c.spec.Identity {
		spec := &entry.Value
		name := c.fieldName(entry.Key)
		c.checkIdentityOrigin(name, spec)
		if spec.Type.Text() == "list" && spec.Secret.Is(false) {
			c.Errorf(spec.Secret, "give the credential a part of its own", "a list cannot be `secret`")
		}
		parts = append(parts, expr.Identity{
			Identity: model.Identity{
				Name:     name,
				Claim:    texts(spec.Claim),
				Metadata: texts(spec.Metadata),
				Header:   strings.ToLower(spec.Header.Text()),
				List:     spec.Type.Text() == "list" && len(spec.Claim)+len(spec.Metadata) > 0,
			},
			Entry:  spec.Entry.Text(),
			Type:   cmp.Or(spec.Type.Text(), "string"),
			Secret: spec.Secret.Is(false),
		})
	}
	return parts
}

// checkIdentityOrigin checks that a part of the identity says, in one sound way, where its value comes from.
func (c *compiler) checkIdentityOrigin(name string, spec *syntax.Identity) {
	c.ForbidLookalikes(slices.Concat(spec.Claim, spec.Metadata, []value{spec.Entry})...)
	origins := 0
	for _, given := range []bool{len(spec.Claim) > 0, len(spec.Metadata) > 0, spec.Header.Set(), spec.Entry.Set()} {
		if given {
			origins++
		}
	}
	switch {
	case origins != 1 && !c.HasUnknownKey(spec.At):
		c.Errorf(spec.At, "give it one of claim, metadata, header and entry", "`%s` needs one source", name)
	case len(spec.Metadata) == 1:
		c.Errorf(spec.Metadata[0], "write it like [envoy.filters.http.ext_authz, tenant]",
			"`metadata` needs a namespace and a key")
	case spec.Header.Set():
		c.checkHeaderName(spec.Header, "authorization")
	}
}

func texts(values []value) []string {
	var out []string
	for _, v := range values {
		out = append(out, v.Text())
	}
	return out
}
