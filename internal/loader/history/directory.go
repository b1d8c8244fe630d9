package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/loader"
)

// A reload refuses directory files that have lost much of what they had. A starting replica has no old rows to compare
// them with, so the store remembers how many there were.

// maxDirectoryHashes is how many versions of the directory files a rollback can return to without `expect_rows`.
const maxDirectoryHashes = 16

// directoryRecord is what the store remembers of a domain's directory files. Its JSON is a stored format.
type directoryRecord struct {
	// Hashes has those of the files that have been in force, the latest first. Counts is of the latest.
	Hashes []string         `json:"hashes"`
	Counts directory.Counts `json:"counts"`
}

func directoryRecordName(domain string) string { return domain + "/directory" }

// CheckDirectories fails if the files of a replica's first set have lost much of what was last in force.
// It passes files that the store cannot be asked about.
func (h *History) CheckDirectories(set *loader.Set) error {
	var errs []error
	for _, p := range set.Policies {
		var old directoryRecord
		if !hasDirectoryFiles(p) || !h.store.Up() {
			continue
		}
		if _, err := h.readRecord(directoryRecordName(p.Domain), &old); err == nil {
			errs = append(errs, old.checkLoss(p))
		}
	}
	return errors.Join(errs...)
}

func hasDirectoryFiles(p *loader.Policy) bool {
	return p.Own != nil && p.Own.Directory().FileHash() != ""
}

// checkLoss passes files that have been in force before: that is a rollback, or an old replica that restarts.
func (r *directoryRecord) checkLoss(p *loader.Policy) error {
	files := p.Own.Directory()
	if slices.Contains(r.Hashes, files.FileHash()) {
		return nil
	}
	if err := files.CheckLoss(r.Counts); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(p.DirectoryFiles, ", "), err)
	}
	return nil
}

// recordDirectory has the store remember a policy's directory files. If that fails, the next Commit tries again.
func (h *History) recordDirectory(p *loader.Policy) {
	if !hasDirectoryFiles(p) || !h.store.Up() {
		return
	}
	name := directoryRecordName(p.Domain)
	var old directoryRecord
	row, err := h.readRecord(name, &old)
	if err != nil {
		return
	}

	hash, counts := p.Own.Directory().FileHash(), p.Own.Directory().FileCounts()

	// Only the files that the replica started with are checked here. A reload checks later ones.
	if !h.directoryRecorded[p.Domain] {
		if err := old.checkLoss(p); err != nil {
			h.log.Error("the directory files are in force, because the store could not be asked in time", zap.Error(err))
			return
		}
		// The files' times cannot tell this, since a new container or checkout has new ones.
		if slices.Index(old.Hashes, hash) > 0 {
			h.log.Warn("this replica has started with directory files that others had replaced, so a revoked key "+
				"may work here; update them, unless this is a rollback", zap.String("domain", p.Domain))
		}
	}
	h.directoryRecorded[p.Domain] = true

	if slices.Index(old.Hashes, hash) == 0 && maps.Equal(old.Counts, counts) {
		return
	}
	earlier := slices.DeleteFunc(old.Hashes, func(other string) bool { return other == hash })
	hashes := slices.Insert(earlier, 0, hash)
	h.writeRecord(name, row, directoryRecord{Hashes: hashes[:min(len(hashes), maxDirectoryHashes)], Counts: counts})
}
