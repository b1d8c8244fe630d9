package rules

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/watch"
)

// DirectoryFiles has both readings of an argument with =, since only the policies tell which is meant.
func (p Paths) DirectoryFiles() []string {
	files := slices.Clone(p.Directory)
	for _, arg := range p.Directory {
		if _, path, forOne := strings.Cut(arg, "="); forOne {
			files = append(files, path)
		}
	}
	return files
}

// assign works out which directory file is for which policies.
func (s *Set) assign(args []string) error {
	for _, arg := range args {
		file, policies := directory.File{Path: arg}, s.Policies
		if domain, path, forOne := strings.Cut(arg, "="); forOne && s.Find(domain) != nil {
			file.Path, policies = path, []*Policy{s.Find(domain)}
		} else if _, err := os.Stat(arg); err != nil && forOne {
			var domains []string
			for _, p := range s.Policies {
				domains = append(domains, p.Domain)
			}
			return fmt.Errorf("--directory %s: there is no such file, and no policy has the domain %q; the domains are: %s", arg, domain, strings.Join(domains, ", "))
		}
		for _, p := range policies {
			if p.Own != nil {
				file.For, p.DirectoryFiles = append(file.For, p.Own.Directory()), append(p.DirectoryFiles, file.Path)
			}
		}
		s.files = append(s.files, file)
	}
	return nil
}

// fill gives the policies the rows of the directory files, which are as the stamp says. old may be nil.
func (s *Set) fill(old *Set, rows watch.Stamp) error {
	if old != nil && rows.Equal(old.rows) && s.adopt(old) {
		return nil
	}
	s.rows = rows
	for _, p := range s.Policies {
		p.DirectoryTime = rows.Oldest(p.DirectoryFiles)
	}
	return directory.Load(s.files...)
}

// adopt shares the old set's rows, if both sets have the same tables from the same files.
func (s *Set) adopt(old *Set) bool {
	withoutRows := func(p *Policy) bool { return len(p.Tables()) == 0 || len(p.DirectoryFiles) == 0 }
	now, was := slices.DeleteFunc(slices.Clone(s.Policies), withoutRows), slices.DeleteFunc(slices.Clone(old.Policies), withoutRows)
	s.rows = old.rows
	return slices.EqualFunc(now, was, func(p, before *Policy) bool {
		p.DirectoryTime = before.DirectoryTime
		return p.Domain == before.Domain && slices.Equal(p.DirectoryFiles, before.DirectoryFiles) && p.Own.Directory().Adopt(before.Own.Directory())
	})
}

// Directories returns the directory of each policy in Turnike's language, by domain.
func (s *Set) Directories() map[string]*directory.Directory {
	directories := map[string]*directory.Directory{}
	for _, p := range s.Policies {
		if p.Own != nil {
			directories[p.Domain] = p.Own.Directory()
		}
	}
	return directories
}
