package internal_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policytest"
)

// recipeListing matches a link to a policy and the YAML below it. Its groups are the word "From", which marks an
// excerpt, the policy's path, and the YAML.
var recipeListing = regexp.MustCompile("(?s)\n(From )?\\[[^]]*]\\(\\.\\./(examples/[^)]*)\\):\n\n```yaml\n(.*?)```")

// omission is the line that ends an excerpt in mid-limit.
var omission = regexp.MustCompile(`(?m)^ *# …\n\z`)

// hasExcerpt reports whether a file has the excerpt's lines, all indented by the same amount.
func hasExcerpt(file, excerpt string) bool {
	lines := strings.Split(strings.TrimSuffix(omission.ReplaceAllString(excerpt, ""), "\n"), "\n")
	for depth := range 16 {
		lineStart := "\n" + strings.Repeat(" ", depth)
		if strings.Contains(file, lineStart+strings.Join(lines, lineStart)+"\n") {
			return true
		}
	}
	return false
}

// internal/policytest runs the timeline of each examples/*/policy.yaml.
func TestRecipesShowTestedPolicies(t *testing.T) {
	recipes := strings.Split(readText(t, "docs/recipes.md"), "\n## ")[1:]
	if len(recipes) == 0 {
		t.Fatal("found no recipes")
	}
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		t.Run(title, func(t *testing.T) {
			listing := recipeListing.FindStringSubmatch(recipe)
			if listing == nil || strings.Count(recipe, "```yaml") != 1 {
				t.Fatal("want one block of YAML, below a link to its file")
			}
			isExcerpt, path, shown := listing[1] != "", listing[2], listing[3]
			file := readText(t, path)
			if isExcerpt && !hasExcerpt(file, shown) {
				t.Errorf("%s lacks this excerpt:\n%s", path, shown)
			}
			if !isExcerpt && shown != file {
				t.Errorf("the page differs from %s, which has:\n%s", path, file)
			}
			timelines, err := policytest.Find("../" + path)
			if err != nil || len(timelines) == 0 {
				t.Errorf("%s has no timeline (%v)", path, err)
			}
		})
	}
}

func TestNoExampleIsTakenForAnOldPolicy(t *testing.T) {
	paths, _ := filepath.Glob("../examples/*/policy.yaml")
	if len(paths) == 0 {
		t.Fatal("found no examples")
	}
	for _, path := range paths {
		p, err := policy.Parse(path, []byte(readText(t, strings.TrimPrefix(path, "../"))))
		if err != nil {
			t.Fatal(err)
		}
		if len(p.ChangedDefaults) > 0 {
			t.Errorf("`turnike check %s` points to the upgrade steps on %v", path, p.ChangedDefaults)
		}
	}
}
