package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

const (
	journalFormat = 1
	// journalHeadroom is allocated past the journal's end, so that removals can be recorded on a full disk.
	journalHeadroom = 1 << 20
)

// entry is one line of the journal. It has one of Format, Manifest, Tag, Checked and Blob.
type entry struct {
	// The first line.
	Format int    `json:"format,omitempty"`
	ID     string `json:"id,omitempty"`
	Latest Stamp  `json:"latest,omitzero"`

	Repository string          `json:"repository,omitempty"`
	Manifest   *ManifestRecord `json:"manifest,omitempty"`
	Tag        *TagRecord      `json:"tag,omitempty"`
	// Previous is what Tag pointed at before. Finding it in the tree means that a crash cut the change short.
	Previous digest.Digest `json:"previous,omitempty"`
	// Collected is set on a removal made by this replica's collection.
	Collected time.Time `json:"collected,omitzero"`
	// Checked is a blob that a pusher wrote or asked for.
	Checked digest.Digest `json:"checked,omitempty"`
	// At is the time of that check, or of Manifest's last use.
	At time.Time `json:"at,omitzero"`
	// Blob is what Checksums belong to.
	Blob      digest.Digest `json:"blob,omitempty"`
	Checksums checksums     `json:"checksums,omitempty"`

	content *manifest.Manifest
}

func (e entry) valid() bool {
	switch {
	case e.Manifest != nil:
		return checkNames(e.Repository, e.Manifest.Digest) == nil
	case e.Tag != nil:
		return oci.ValidRepository(e.Repository) && oci.ValidTag(e.Tag.Name) && (e.Tag.Removed || checkDigest(e.Tag.Digest) == nil)
	}
	return e.Format != 0 || e.Checked != "" || e.Blob != ""
}

// journal is a file of entries, one JSON object a line.
type journal struct {
	path string
	// file is nil until the first successful rewrite.
	file *os.File
	// size is the current length, and base the length after the last rewrite.
	size, base int64
	// torn says that the last append may have stopped in mid-line.
	torn bool
}

// replay passes on every readable entry and returns the number of lines that are not.
func (j *journal) replay(visit func(entry)) (unreadable int, err error) {
	file, err := os.Open(j.path)
	if absent(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for lines := bufio.NewReaderSize(file, 64<<10); ; {
		line, err := lines.ReadBytes('\n')
		var e entry
		switch {
		case len(bytes.TrimSpace(line)) == 0:
		case json.Unmarshal(line, &e) != nil || !e.valid():
			unreadable++
		case e.Format > journalFormat:
			return 0, fmt.Errorf("%s has format %d, and this release reads only %d", j.path, e.Format, journalFormat)
		default:
			visit(e)
		}
		if errors.Is(err, io.EOF) {
			return unreadable, nil
		}
		if err != nil {
			return unreadable, err
		}
	}
}

// append survives the death of the process; to survive that of the machine, the file must be synced.
func (j *journal) append(entries []entry) error {
	var lines bytes.Buffer
	if j.torn {
		lines.WriteByte('\n')
	}
	encoder := json.NewEncoder(&lines)
	for _, e := range entries {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	n, err := j.file.Write(lines.Bytes())
	if (j.size+int64(n))/(journalHeadroom/2) != j.size/(journalHeadroom/2) {
		j.keepHeadroom(j.size + int64(n))
	}
	j.size += int64(n)
	j.torn = err != nil
	return err
}

func (j *journal) keepHeadroom(size int64) {
	// Where this is unsupported or the disk is already full, the reserve is what leaves room.
	_ = unix.Fallocate(int(j.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, size, journalHeadroom)
}

// rewrite replaces the file atomically.
func (j *journal) rewrite(entries iter.Seq[entry]) (err error) {
	dir := filepath.Dir(j.path)
	pending, err := renameio.NewPendingFile(j.path, renameio.WithTempDir(dir+"/staging"), renameio.WithPermissions(fileMode))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pending.Cleanup()) }()
	buffered := bufio.NewWriterSize(pending, 64<<10)
	encoder := json.NewEncoder(buffered)
	for e := range entries {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return errors.Join(j.reopen(), syncDirectory(dir))
}

// reopen continues the file that is on disk.
func (j *journal) reopen() error {
	if err := j.close(); err != nil {
		return err
	}
	file, err := openFile(j.path, unix.O_WRONLY|unix.O_APPEND)
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	// How the file ends is not known, and an empty line does no harm.
	j.file, j.size, j.base, j.torn = file, size, size, true
	j.keepHeadroom(size)
	return err
}

func (j *journal) close() error {
	file := j.file
	if file == nil {
		return nil
	}
	j.file = nil
	return file.Close()
}

func (j *journal) overgrown() bool { return j.size > 2*j.base+journalHeadroom }

// lost reports whether appends would go nowhere.
func (j *journal) lost() bool {
	var stat unix.Stat_t
	return j.file == nil || unix.Fstat(int(j.file.Fd()), &stat) != nil || stat.Nlink == 0
}
