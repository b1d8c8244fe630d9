package loader

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/watch"
)

// assignDirectoryFiles works out which policies each argument of --directory is for.
func (s *Set) assignDirectoryFiles(args []string) error {
	for _, p := range s.Policies {
		p.DirectoryFiles = nil
	}

	for _, arg := range args {
		path, policies, err := s.parseDirectoryArg(arg)
		if err != nil {
			return err
		}
		file := directory.File{Path: path}
		for _, p := range policies {
			if p.Own != nil {
				file.For = append(file.For, p.Own.Directory())
				p.DirectoryFiles = append(p.DirectoryFiles, path)
			}
		}
		s.directoryFiles = append(s.directoryFiles, file)
	}
	return nil
}

// parseDirectoryArg reads FILE or DOMAIN=FILE. If no policy has that domain, the = is part of the file's name.
func (s *Set) parseDirectoryArg(arg string) (path string, policies []*Policy, err error) {
	domain, path, found := strings.Cut(arg, "=")
	if !found {
		return arg, s.Policies, nil
	}
	if p := s.Find(domain); p != nil {
		return path, []*Policy{p}, nil
	}
	if _, err := os.Stat(arg); err != nil {
		const format = "--directory %s: there is no such file, and no policy has the domain %q; the domains are: %s"
		return "", nil, fmt.Errorf(format, arg, domain, strings.Join(s.domains(), ", "))
	}
	return arg, s.Policies, nil
}

// readRows fills the tables of all the policies from the directory files, or of none if there is a mistake.
// The snapshot is of those files, from before they were read.
func (s *Set) readRows(snapshot watch.Snapshot) error {
	s.rowsSnapshot = snapshot
	for _, p := range s.Policies {
		p.DirectoryTime = snapshot.Oldest(p.DirectoryFiles)
	}
	return directory.Load(s.directoryFiles...)
}

// readRows is Set.readRows for one policy that takes rows.
func (p *Policy) readRows(snapshot watch.Snapshot) error {
	var files []directory.File
	for _, path := range p.DirectoryFiles {
		files = append(files, directory.File{Path: path, For: []*directory.Directory{p.Own.Directory()}})
	}
	p.DirectoryTime = snapshot.Oldest(p.DirectoryFiles)
	return directory.Load(files...)
}

// checkLoss returns an error if the directory files have lost much of what they gave the old set.
func (s *Set) checkLoss(old *Set) error {
	var errs []error
	for _, p := range s.Policies {
		errs = append(errs, p.checkLoss(old.Find(p.Domain)))
	}
	return errors.Join(errs...)
}

// checkLoss is Set.checkLoss for one policy. The old one may be nil.
func (p *Policy) checkLoss(old *Policy) error {
	if !p.takesRows() || old == nil || !old.takesRows() {
		return nil
	}
	if err := p.Own.Directory().CheckLoss(old.Own.Directory().FileCounts()); err != nil {
		return fmt.Errorf("%s: the old rows stay: %w", strings.Join(p.DirectoryFiles, ", "), err)
	}
	return nil
}

// shareRows gives each policy the rows that its domain has in the old set, and reports whether all could take them.
func (s *Set) shareRows(old *Set) bool {
	for _, p := range s.Policies {
		if !p.shareRows(old.Find(p.Domain)) {
			return false
		}
	}
	s.rowsSnapshot = old.rowsSnapshot
	return true
}

// shareRows gives the policy the rows of an older one, which may be nil. That needs both to have the same tables
// and the same directory files. It reports whether the policy now has all the rows that it takes.
func (p *Policy) shareRows(old *Policy) bool {
	if !p.takesRows() {
		return true
	}
	if old == nil || !old.takesRows() || !slices.Equal(p.DirectoryFiles, old.DirectoryFiles) {
		return false
	}
	p.DirectoryTime = old.DirectoryTime
	return p.Own.Directory().Adopt(old.Own.Directory())
}

// CheckRows fails if rows of the directory files point at no row, so that a limit could not judge their requests.
// Such rows still load: a server refuses only their requests, and one typo holds back no other edit.
func (s *Set) CheckRows() error {
	const maxListed = 20

	var mistakes []string
	for _, p := range s.Policies {
		for _, table := range p.Tables() {
			check := p.Own.Directory().RowChecker(table)
			for row := range table.FileRows() {
				if err := check(row); err != nil {
					mistakes = append(mistakes, fmt.Sprintf("%s: %v", strings.Join(p.DirectoryFiles, ", "), err))
				}
			}
		}
	}
	if len(mistakes) == 0 {
		return nil
	}

	slices.Sort(mistakes)
	if unlisted := len(mistakes) - maxListed; unlisted > 0 {
		mistakes = append(mistakes[:maxListed], fmt.Sprintf("and %d more", unlisted))
	}
	return errors.New(strings.Join(mistakes, "\n"))
}
