package transfer

import (
	"os"
	"strconv"
	"testing"
)

func TestEachKeyIsNewOnceHoweverManyMoreThanExpected(t *testing.T) {
	dir := t.TempDir()
	seen, err := newSeenKeys(dir, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer seen.close()
	for _, want := range []bool{true, false} {
		for i := range 20_000 {
			if isNew, err := seen.add(i%2, strconv.Itoa(i/2)); isNew != want || err != nil {
				t.Fatalf("key %d: new: %t, error: %v", i, isNew, err)
			}
		}
	}
	if files, err := os.ReadDir(dir); len(files) > 0 || err != nil {
		t.Errorf("the folder has %v, error: %v", files, err)
	}
}
