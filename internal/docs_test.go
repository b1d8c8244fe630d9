package internal_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// repository has the files of the whole repository. A page is named by its path in it, as "docs/stores.md".
var repository = os.DirFS("..")

var (
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	// localLink matches a Markdown link that has no scheme. Its groups are the file and the anchor.
	localLink = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	// heading matches a heading of any level. Its group is the title.
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// notInAnchor matches the characters of a title that GitHub leaves out of its anchor.
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

// pagesMatching returns the pages that match a pattern. There must be some.
func pagesMatching(t *testing.T, pattern string) []string {
	t.Helper()
	pages, err := fs.Glob(repository, pattern)
	if err != nil || len(pages) == 0 {
		t.Fatalf("no page is named %s (%v)", pattern, err)
	}
	return pages
}

// readProse returns a page without its code blocks.
func readProse(t *testing.T, page string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchorOf returns the anchor that GitHub gives a heading: "Who's there?" gets "whos-there".
func anchorOf(title string) string {
	kept := notInAnchor.ReplaceAllString(strings.ToLower(title), "")
	return strings.ReplaceAll(kept, " ", "-")
}

func hasAnchor(prose, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		if anchorOf(match[1]) == anchor {
			return true
		}
	}
	return false
}

// link is a link to a place in the repository.
type link struct {
	// written is the destination as the page has it, in its parentheses.
	written string
	// target is the path of a file or a folder. anchor is empty for a link to the whole of it.
	target, anchor string
}

func linksOn(t *testing.T, page string) []link {
	var links []link
	for _, match := range localLink.FindAllStringSubmatch(readProse(t, page), -1) {
		file, anchor := match[1], match[2]
		target := page
		if file != "" {
			target = path.Join(path.Dir(page), file)
		}
		links = append(links, link{written: strings.TrimPrefix(match[0], "]"), target: target, anchor: anchor})
	}
	return links
}

func (l link) leadsSomewhere(t *testing.T) bool {
	if _, err := fs.Stat(repository, l.target); err != nil {
		return false
	}
	return l.anchor == "" || hasAnchor(readProse(t, l.target), l.anchor)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, pattern := range []string{"*.md", "docs/*.md", "policies/*.md", "examples/*/*.md"} {
		for _, page := range pagesMatching(t, pattern) {
			for _, l := range linksOn(t, page) {
				if !l.leadsSomewhere(t) {
					t.Errorf("%s has a dead link: %s", page, l.written)
				}
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := readProse(t, "README.md")
	for _, page := range pagesMatching(t, "docs/*.md") {
		if !strings.Contains(readme, "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}
