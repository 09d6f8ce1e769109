package rdb

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// samples returns the files that real servers wrote. Package cmd/leasehold/e2e/data has servers write more.
func samples(t testing.TB) (files [][]byte) {
	paths, err := filepath.Glob("testdata/*.rdb")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

func readAll(file []byte) (all []Entry, extras Extras, err error) {
	extras, err = Read(iotest.OneByteReader(bytes.NewReader(file)), func(entry Entry) error {
		all = append(all, entry)
		return nil
	})
	return all, extras, err
}

// unchecked returns a file with a body and no checksum.
func unchecked(body string) []byte {
	return []byte("REDIS0009" + body + "\xff" + strings.Repeat("\x00", 8))
}

func TestEveryCutAndEveryChangedByteIsNoticed(t *testing.T) {
	for _, file := range samples(t) {
		if _, _, err := readAll(file); err != nil {
			t.Fatal(err)
		}
		for i := len("VALKEY"); i < len(file); i++ {
			if _, _, err := readAll(file[:i]); err == nil || !strings.Contains(err.Error(), "truncated") {
				t.Errorf("cut at %d: %v", i, err)
			}
			changed := slices.Clone(file)
			changed[i] ^= 0x10
			if _, _, err := readAll(changed); err == nil {
				t.Errorf("a change at %d passed", i)
			}
		}
	}
}

func TestAHugeLengthTakesNoMemory(t *testing.T) {
	const gigabyte, sixtyMiB, most = "\x80\x40\x00\x00\x00", "\x80\x03\xc0\x00\x00", "\x81\xff\xff\xff\xff\xff\xff\xff\xff"
	for _, body := range []string{
		"\x00" + sixtyMiB, "\x00" + gigabyte, "\x00\x01k" + gigabyte, "\x00\x01k" + most, "\x02\x01k" + most, "\x0f\x01k" + most,
		"\x00\xc3\x02" + sixtyMiB + "\x00k\x01v",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := readAll(unchecked(body))
		if runtime.ReadMemStats(&after); err == nil || after.TotalAlloc-before.TotalAlloc > 1<<20 {
			t.Errorf("%q: took %d bytes, error: %v", body, after.TotalAlloc-before.TotalAlloc, err)
		}
	}
}

func TestWhatIsBetweenKeysIsPassedOver(t *testing.T) {
	const (
		moduleData = "\xf7\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00" + "\x02\x02" + "\x01\x05" + "\x03abcd" + "\x04abcdefgh" + "\x05\x02hi" + "\x00"
		inSeconds  = "\xfd\x02\x00\x00\x00"
		frequency  = "\xf9\xff"
		slotInfo   = "\xf4\x01\x02\x00"
		textScores = "\x03\x01z\x02\x01a\x031.5\x01b\xfe"
	)
	file := unchecked(moduleData + "\xfa\x08aof-base\xc0\x01\xfe\x03" + slotInfo + inSeconds + frequency + "\x00\xc0\xf9\x01v" + textScores)
	all, extras, err := readAll(append(file, strings.Repeat("a1", 20)...))
	var got string
	for _, entry := range all {
		got += fmt.Sprintln(entry.Database, entry.Key, entry.Expires, entry.Elements)
	}
	if err != nil || got != "3 -7 2000 0\n3 z -1 2\n" || !reflect.DeepEqual(extras, Extras{Modules: []string{"vectorset"}, AppendOnlyBase: true}) {
		t.Errorf("got %q, %+v, %v", got, extras, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range samples(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		all, _, _ := readAll(file) // What was read before an error must be sound too.
		for _, entry := range all {
			if entry.Unsupported != "" {
				continue
			}
			if again, err := ParseDump(entry.Payload); err != nil || !bytes.Equal(again.Payload, entry.Payload) {
				t.Fatalf("%q is read as %q, error: %v", entry.Payload, again.Payload, err)
			}
			_ = entry.Commands("k", 0, func(...string) {}) // It may find damage, but must not panic.
		}
	})
}
