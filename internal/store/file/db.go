package file

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Version is the version of the stored format. Every file has it.
const Version = 1

const unfinished = ".new"

var (
	bucketName = []byte("turnike")
	versionKey = []byte("version")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = errors.New("is damaged")
	errNewer   = errors.New("was written by a newer Turnike")
)

// db is a bbolt file whose damage is an error, and never a panic or a wrong value. bbolt checks
// little but its first two pages, so the one bucket's sequence number is the sum of its entries' checksums.
type db struct{ bolt *bbolt.DB }

// entries is a db during a transaction.
type entries struct{ bucket *bbolt.Bucket }

func checksum(key, value []byte) uint64 {
	if value == nil {
		return 0
	}
	return uint64(crc32.Checksum(key, castagnoli))<<32 | uint64(crc32.Checksum(value, castagnoli))
}

// set removes the key if value is nil. Both must stay as they are until the transaction ends.
func (e entries) set(key, value []byte) error {
	if err := e.bucket.SetSequence(e.bucket.Sequence() - checksum(key, e.bucket.Get(key)) + checksum(key, value)); err != nil {
		return err
	}
	if value == nil {
		return e.bucket.Delete(key)
	}
	return e.bucket.Put(key, value)
}

// guard turns what bbolt does on a bad page, a panic or a fault in its memory map, into an error.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil { // What it says may quote the file.
			err = fmt.Errorf("%w (a page cannot be read)", errDamaged)
		}
	}()
	return f()
}

// openDB opens a file. The folder's lock is held, so the timeout is only for another program that has a file open.
func openDB(path string, readOnly bool) (d db, err error) {
	err = guard(func() error {
		d.bolt, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly, PreLoadFreelist: true})
		return err
	})
	return d, err
}

// createDB makes a file that appears whole or not at all, so that an empty one is known to be damaged.
func createDB(path string) error {
	draft := path + unfinished
	_ = os.Remove(draft)
	defer func() { _ = os.Remove(draft) }()
	d, err := openDB(draft, false)
	if err != nil {
		return err
	}
	err = d.bolt.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket(bucketName)
		if err != nil {
			return err
		}
		return entries{bucket}.set(versionKey, []byte(strconv.Itoa(Version)))
	})
	if err := errors.Join(err, d.close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil || runtime.GOOS == "windows" { // There a folder cannot be synced.
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// readDB checks a whole file, and visits its entries in order. It does not write to it.
// After an error, what was visited must be thrown away.
func readDB(path string, visit func(key, value []byte) error) error {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (it is missing)", errDamaged)
	} else if err == nil && info.Size() == 0 {
		return fmt.Errorf("%w (it is empty)", errDamaged)
	}
	d, err := openDB(path, true)
	if err == nil {
		defer func() { _ = d.bolt.Close() }()
		err = guard(func() error { return d.bolt.View(func(tx *bbolt.Tx) error { return readAll(tx, visit) }) })
	}
	var system syscall.Errno
	switch {
	case err == nil, errors.Is(err, errDamaged), errors.Is(err, errNewer), errors.As(err, &system):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return errors.New("another program has it open; stop that one")
	default:
		return fmt.Errorf("%w (%w)", errDamaged, err)
	}
}

func readAll(tx *bbolt.Tx, visit func(key, value []byte) error) error {
	if err := checkSizes(tx); err != nil {
		return err
	}
	bucket := tx.Bucket(bucketName)
	if bucket == nil {
		return errors.New("it is not Turnike's")
	}
	if version, err := strconv.Atoi(string(bucket.Get(versionKey))); err != nil || version < 1 {
		return errors.New("it has no version")
	} else if version > Version {
		return fmt.Errorf("%w: its format is version %d, and this one reads %d", errNewer, version, Version)
	}
	var sum uint64
	err := bucket.ForEach(func(key, value []byte) error {
		if int64(len(key)+len(value)) > tx.Size() || len(bucket.Get(key)) != len(value) {
			return errors.New("its index is wrong")
		}
		if sum += checksum(key, value); bytes.Equal(key, versionKey) {
			return nil
		}
		return visit(key, value)
	})
	if err != nil {
		return err
	}
	if sum != bucket.Sequence() {
		return errors.New("its checksum is wrong")
	}
	for range tx.Check() { // This comes last, since a fault in its goroutine could not be caught.
		err = errors.New("its pages do not add up")
	}
	return err
}

// checkSizes makes sure that the file and its pages are as long as they say, which bbolt takes on trust.
func checkSizes(tx *bbolt.Tx) error {
	info, err := os.Stat(tx.DB().Path())
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return errors.New("it is cut short")
	}
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			id += page.OverflowCount
		}
		if id >= pages {
			return errors.New("a page is too long")
		}
	}
	return nil
}

// update runs one transaction, which is on the disk when it returns.
func (d db) update(change func(entries) error) error {
	return guard(func() error {
		return d.bolt.Update(func(tx *bbolt.Tx) error { return change(entries{tx.Bucket(bucketName)}) })
	})
}

// commit is update for what must outlast damage too.
func (d db) commit(change func(entries) error) error {
	err := d.update(change)
	if err == nil {
		d.seal()
	}
	return err
}

// seal commits nothing. bbolt takes damage to its newer head page for a commit
// that was cut off, and goes back to the older; this way the two say the same.
func (d db) seal() {
	_ = d.update(func(entries) error { return nil }) // What came before is on the disk, even if that is now full.
}

func (d db) close() error {
	d.seal()
	return d.bolt.Close()
}
