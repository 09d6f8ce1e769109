package transfer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
)

// digestBytes is the length of a key's hash. At this length a collision is far less likely than a disk error.
const digestBytes = 16

// seenKeys is the set of keys that have been read, since SCAN can return a key twice. It is kept in a file, so that memory
// does not grow with the number of keys. The file is a series of hash tables of the keys' digests. When the last table is
// half full, one of four times its size is added.
type seenKeys struct {
	file   *os.File
	tables []table
	// room is the number of digests that the last table can still take.
	room int64
}

// table is a run of slots in the file. A slot that is all zeros is free.
type table struct{ first, slots int64 }

// scratchFile returns a file that has no name, so that nothing is left of it however the process ends.
func scratchFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".leasehold-")
	if err == nil {
		err = os.Remove(file.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("create a temporary file: %w", err)
	}
	return file, nil
}

func newSeenKeys(dir string, expected int64) (*seenKeys, error) {
	file, err := scratchFile(dir)
	if err != nil {
		return nil, err
	}
	seen := &seenKeys{file: file}
	if err := seen.addTable(table{slots: 3*expected + 1024}); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return seen, nil
}

func (s *seenKeys) addTable(t table) error {
	s.tables, s.room = append(s.tables, t), t.slots/2
	return s.file.Truncate((t.first + t.slots) * digestBytes)
}

// add reports whether the key is new.
func (s *seenKeys) add(database int, key string) (isNew bool, err error) {
	sum := sha256.Sum256([]byte(strconv.Itoa(database) + " " + key))
	digest := sum[:digestBytes]
	var offset int64
	for _, t := range s.tables {
		var found bool
		if offset, found, err = s.find(t, digest); found || err != nil {
			return false, err
		}
	}
	if _, err := s.file.WriteAt(digest, offset); err != nil {
		return false, err
	}
	s.room--
	if s.room == 0 {
		last := s.tables[len(s.tables)-1]
		err = s.addTable(table{last.first + last.slots, 4 * last.slots})
	}
	return true, err
}

// find returns the offset of a digest in a table, or else of the free slot where it belongs.
func (s *seenKeys) find(t table, digest []byte) (offset int64, found bool, err error) {
	var slot [digestBytes]byte
	for i := int64(binary.LittleEndian.Uint64(digest) >> 2); ; i++ {
		offset = (t.first + i%t.slots) * digestBytes
		if _, err := s.file.ReadAt(slot[:], offset); err != nil {
			return 0, false, err
		}
		found = bytes.Equal(slot[:], digest)
		if found || slot == [digestBytes]byte{} {
			return offset, found, nil
		}
	}
}

func (s *seenKeys) close() { _ = s.file.Close() } // The file is only scratch space.
