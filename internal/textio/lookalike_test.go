package textio

import (
	"strings"
	"testing"
)

func TestLookalike(t *testing.T) {
	for text, want := range map[string]string{
		"cafe\u0301": "U+0301", "\u1112\u1161": "U+1161", "\u304b\u3099": "U+3099", "a\u00a0b": "no-break space",
	} {
		if got := Lookalike(text); !strings.Contains(got, want) {
			t.Errorf("%+q: got %q, want %s", text, got, want)
		}
	}
	// The accents here have no other spelling.
	for _, text := range []string{"café", `cafe\u0301`, "한", "हिन्दी", "\u0915\u093c", "\u1ecd\u0300", "👩\u200d💻"} {
		if got := Lookalike([]byte(text)); got != "" {
			t.Errorf("%+q has %s", text, got)
		}
	}
}
