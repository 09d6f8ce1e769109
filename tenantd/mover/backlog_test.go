package mover

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func ids(names ...string) (keys []keyID) {
	for _, name := range names {
		keys = append(keys, keyID{name: name})
	}
	return keys
}

func mustMark(t *testing.T, b *backlog, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if err := b.markChanged(keyID{name: key}); err != nil {
			t.Fatal(err)
		}
	}
}

func wantKeys(t *testing.T, what string, got []keyID, want ...string) {
	t.Helper()
	if !slices.Equal(got, ids(want...)) {
		t.Fatalf("%s: got %v, want %q", what, got, want)
	}
}

func TestAKeyThatChangesWhileItIsCopiedGoesAgainAndNeverTwiceAtOnce(t *testing.T) {
	b := newBacklog()
	mustMark(t, b, "queued")
	wantKeys(t, "claimed", b.claim(ids("queued", "found")), "found")
	mustMark(t, b, "found", "found")
	wantKeys(t, "while it is claimed", b.take(inBatches, 10), "queued")
	if first, later := b.release(copyResult{key: keyID{name: "found"}}, copyResult{key: keyID{name: "queued"}}); first != 2 || later != 0 || b.haltIfEmpty() {
		t.Fatalf("%d first and %d later copies", first, later)
	}
	wantKeys(t, "after its copy", b.take(inBatches, 10), "found")
	b.release(copyResult{key: keyID{name: "found"}})
	if !b.haltIfEmpty() {
		t.Fatal("it is still in the backlog")
	}
	mustMark(t, b, "late")
	wantKeys(t, "once halted", b.take(inBatches, 10))
	b.setDraining(false)
	wantKeys(t, "once resumed", b.take(inBatches, 10), "late")
}

func TestACostlyKeyRestsExceptUnderAFence(t *testing.T) {
	b := newBacklog()
	b.release(copyResult{key: b.claim(ids("big"))[0], large: true})
	b.release(copyResult{key: b.take(inChunks, 1)[0], chunked: true, took: time.Minute})
	mustMark(t, b, "big", "small")
	b.endCooldowns(true)
	wantKeys(t, "while it keeps changing", b.take(inBatches, 10), "small")
	if o := b.summary(); o.slowestKey.name != "big" || o.drainTime != time.Minute+baseCopyTime {
		t.Errorf("the summary is %+v", o)
	}
	b.setDraining(true)
	wantKeys(t, "under a fence", b.take(inBatches, 10), "big")
}

func TestARefusedKeyStaysAndIsNamed(t *testing.T) {
	b := newBacklog()
	b.release(copyResult{key: b.claim(ids("k"))[0], refusal: errors.New("OOM")})
	if _, firsts := b.size(); firsts != 1 || b.haltIfEmpty() || b.summary().refusal.Error() != `key "k" cannot be copied: OOM` {
		t.Errorf("the summary is %+v", b.summary())
	}
}

func TestADifferenceCountsOnlyForAKeyThatHasNotChanged(t *testing.T) {
	b := newBacklog()
	mustMark(t, b, "waiting")
	keys := b.watch(ids("waiting", "still", "written"))
	wantKeys(t, "watched", keys, "still", "written")
	mustMark(t, b, "written")
	for _, key := range b.take(inBatches, 10) {
		b.release(copyResult{key: key})
	}
	wantKeys(t, "differing", b.unwatch(keys, keys), "still")
}

func TestTheBacklogIsBounded(t *testing.T) {
	b, name := newBacklog(), strings.Repeat("k", 1<<20)
	for i := range 2 * maxBacklogBytes / len(name) {
		if b.markChanged(keyID{name: decimal(i) + name}) != nil {
			return
		}
	}
	t.Error("it took twice its bound")
}
