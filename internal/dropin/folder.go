package dropin

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/compat"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/watch"
)

// folder is where the config files are, whatever their extension and however deep.
type folder struct {
	path       string
	skipHidden bool
	// siblings takes config.yaml beside the folder config too, as RUNTIME_WATCH_ROOT has it.
	siblings bool
}

// files returns what it found, also with an error. One that is fs.ErrNotExist says that there is no folder.
func (f *folder) files() ([]string, error) {
	files, err := f.below(f.path, "")
	if f.siblings {
		beside, _ := f.below(filepath.Dir(f.path), filepath.Base(f.path)+".")
		if files = append(files, beside...); len(beside) > 0 && errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return files, err
}

func (f *folder) below(dir, prefix string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		// A Kubernetes mount keeps its files in folders that start with two dots, and links to them through ..data.
		if !strings.HasPrefix(name, prefix) || strings.HasPrefix(name, "..") || f.skipHidden && name[0] == '.' {
			continue
		}
		path := filepath.Join(dir, name)
		target, _ := os.Readlink(path)
		switch info, statErr := os.Stat(path); {
		case statErr != nil: // A link to nothing, or a file that has just gone.
		case info.Mode().IsRegular():
			files = append(files, path)
		case entry.IsDir(), info.IsDir() && !f.skipHidden && target == filepath.Join("..data", name):
			more, moreErr := f.below(path, "")
			files, err = append(files, more...), errors.Join(err, moreErr)
		}
	}
	return files, err
}

// watchFolder loads the files now, and again when they change.
func (s *Server) watchFolder() error {
	f := &s.settings.folder
	list := func() []string {
		files, _ := f.files() // Load reports the error.
		return files
	}
	return s.Watch(watch.Source{Name: "rules", Files: list, Load: func() (func(), error) {
		paths, err := f.files()
		if errors.Is(err, fs.ErrNotExist) && s.domains.Load() == nil {
			err = nil // A sidecar may be about to make it. Later, a folder that goes takes no limits with it.
		}
		var files []*compat.File
		for _, path := range paths {
			src, readErr := policy.ReadFile(path)
			files, err = append(files, compat.ReadYAML(path, src)), errors.Join(err, readErr)
		}
		commit, err := s.prepare(files, err)
		if err == nil && len(files) == 0 {
			s.Log.Warn("there is no config file, so every call is allowed", zap.String("folder", f.path))
		}
		return commit, err
	}})
}
