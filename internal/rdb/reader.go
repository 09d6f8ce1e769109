package rdb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
)

// NoExpiry is the expiry of a key or a field that has none.
const NoExpiry = -1

// Entry is a key with its value.
type Entry struct {
	Database int
	Key      string
	// Expires is in milliseconds since 1970, or NoExpiry.
	Expires int64
	Value
}

// Extras is what a file holds besides keys.
type Extras struct {
	// Libraries is the number of its function libraries.
	Libraries int
	// Modules names the types for which modules saved data outside any key.
	Modules []string
	// AppendOnlyBase says that later changes are in other files.
	AppendOnlyBase bool
}

const (
	headerBytes = 9
	// firstChecksumVersion is that of the first files to end with a checksum.
	firstChecksumVersion = 5
	// maxModules bounds Extras.Modules.
	maxModules = 16
)

var (
	header = regexp.MustCompile(`^(?:REDIS(\d{4})|VALKEY(\d{3}))$`)
	// A server that sends its file over the network ends it with a mark, which `redis-cli --rdb -` passes on.
	endOfTransfer = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Read gives visit each key of a file, and stops at its first error. The file is known to be
// whole only once Read has returned nil. Its own errors are clauses about the file.
func Read(file io.Reader, visit func(Entry) error) (extras Extras, err error) {
	d := &decoder{in: bufio.NewReaderSize(file, bufferBytes)}
	version, err := d.header()
	if err != nil {
		return extras, err
	}
	entry := Entry{Expires: NoExpiry}
	for d.ok() {
		switch kind := d.byte(); kind {
		case opEnd:
			return extras, d.footer(version)
		case opSelect:
			entry.Database = int(min(d.length(), 1<<31-1))
		case opExpiryMillis:
			entry.Expires = max(d.millis(), 0)
		case opExpirySeconds:
			entry.Expires = 1000 * int64(binary.LittleEndian.Uint32(d.take(4)))
		case opProperty:
			name, value := string(d.string()), string(d.string())
			extras.AppendOnlyBase = extras.AppendOnlyBase || (name == "aof-base" || name == "aof-preamble") && value == "1"
		case opFunction:
			d.skipString()
			extras.Libraries++
		case opModuleData:
			if name := d.skipModuleData(); !slices.Contains(extras.Modules, name) && len(extras.Modules) < maxModules {
				extras.Modules = append(extras.Modules, name)
			}
		case opFrequency:
			d.byte()
		case opIdle:
			d.length()
		case opResize:
			d.skipLengths(2)
		case opSlotInfo:
			d.skipLengths(3)
		default:
			if kind == opSlotImport && version >= valkeyVersion {
				return extras, errors.New("it was saved while slots were moving to its node, so it has only some of their keys; save it again afterwards")
			}
			start := d.offset - 1
			entry.Key = string(d.string())
			if entry.Value = d.value(kind, version); errors.Is(d.err, errUnknownType) {
				return extras, unknownType(entry, kind, version, start)
			} else if !d.ok() {
				break
			}
			if err := visit(entry); err != nil {
				return extras, err
			}
			entry.Expires = NoExpiry
		}
	}
	return extras, d.err
}

func unknownType(entry Entry, kind byte, version int, offset int64) error {
	if version <= lastSharedVersion || version == valkeyVersion {
		return fmt.Errorf("it is damaged at byte %d: RDB version %d has no type %d", offset, version, kind)
	}
	return fmt.Errorf("it is from a newer server (RDB version %d), and key %.80q in database %d has %w (number %d), so nothing after it can be read; "+
		"import from the running server, where such keys can be skipped", version, entry.Key, entry.Database, errUnknownType, kind)
}

// header returns the file's version.
func (d *decoder) header() (version int, err error) {
	start, err := d.in.Peek(headerBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	begins := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	switch match := header.FindSubmatch(start); {
	case match != nil:
		d.take(headerBytes)
		return strconv.Atoi(string(match[1]) + string(match[2]))
	case len(start) == 0:
		return 0, errors.New("it is empty")
	case len(start) < headerBytes && (begins("REDIS") || begins("VALKEY")):
		d.take(headerBytes)
		return 0, d.err
	case begins("\x1f\x8b"):
		return 0, errors.New("it is compressed with gzip; unpack it first, or pipe it in with `gunzip -c FILE` and give - as the source")
	case begins("*"), begins("#TS:"), begins("file "):
		return 0, errAppendOnly
	}
	return 0, errors.New("it is not an RDB file, which starts with REDIS or VALKEY and a version")
}

var errAppendOnly = errors.New("it is an append-only file, and not an RDB file; load it into a server, and import from that")

func (d *decoder) footer(version int) error {
	if computed := d.sum; version >= firstChecksumVersion {
		// A server with `rdbchecksum no` writes zero.
		if stored := binary.LittleEndian.Uint64(d.take(8)); stored != 0 && stored != computed {
			return errors.New("it is damaged: its checksum does not match its content")
		}
	}
	switch rest, err := d.in.Peek(64); {
	case !d.ok():
		return d.err
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case len(rest) == 0 || endOfTransfer.Match(rest):
		return nil
	case rest[0] == '*' || rest[0] == '#':
		return errAppendOnly
	}
	return fmt.Errorf("it is damaged: other data follows its end, at byte %d", d.offset)
}
