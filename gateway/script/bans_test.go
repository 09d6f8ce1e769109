package script

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAScriptThatKeepsBeingStoppedIsBanned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Store
		for range 10 {
			if s.keepsStopping("seldom") {
				t.Fatal("two stops in a minute led to a ban")
			}
			time.Sleep(31 * time.Second)
		}
		time.Sleep(banFor)
		if s.keepsStopping("often") || s.keepsStopping("other") || s.keepsStopping("often") || !s.keepsStopping("often") {
			t.Error("want a ban at a script's third stop, and no sooner")
		}
	})
}

func TestScriptsWithANewHashEachTimeAreBannedToo(t *testing.T) {
	var s Store
	for i := 1; i <= 20; i++ {
		if banned := s.keepsStopping(fmt.Sprint(i)); banned != (i > maxTenantStops) {
			t.Errorf("stop %d: banned is %t", i, banned)
		}
	}
}
