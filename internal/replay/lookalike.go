package replay

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/textio"
)

// proseKeys are the keys of a written line that may hold any text.
var proseKeys = []string{"body", "response_body", "expect"}

// forbidLookalikes refuses a written line whose path, headers or the like would not match the text that they look like.
func forbidLookalikes(line []byte) error {
	if textio.Lookalike(line) == "" {
		return nil
	}
	for key, value := range gjson.ParseBytes(line).ForEach {
		if name := textio.Lookalike(value.Raw); name != "" && !slices.Contains(proseKeys, key.Str) {
			return model.BadInput("%s holds %s; correct it or, if clients send it so, escape it, as `jq -ac` does",
				key.Str, name)
		}
	}
	return nil
}
