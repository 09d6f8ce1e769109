package migration

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// mirrored returns a tenant whose writes are mirrored, and which is ready to switch.
func mirrored(t *testing.T) *tenant {
	t.Helper()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	n.startMirror("solo-2")
	n.await("ready")
	return n
}

func TestParityPassesKeysThatAreBeingOverwritten(t *testing.T) {
	t.Parallel()
	n := mirrored(t)
	c := n.signIn(0)
	repeat(t, func(round int) error {
		var batch [][]string
		for i := range 10 {
			batch = append(batch,
				[]string{"SET", "value" + key(i), strconv.Itoa(round), "EX", "100"},
				[]string{"SET", "expiry" + key(i), "v", "EX", strconv.Itoa(100 + 10*round)})
		}
		_, err := succeed(c, batch...)
		return err
	})
	for range 5 {
		for _, step := range words("switch rollback") {
			if parity := n.step(step).Progress.Parity; parity.Repaired > 0 {
				t.Fatalf("parity found stale keys: %+v", parity)
			}
		}
	}
}

func TestParityFindsStaleKeysThatKeepChanging(t *testing.T) {
	t.Parallel()
	n := mirrored(t)
	// The mirror cannot follow a key that a script does not name.
	unseen := func(name string) []string { return words("EVAL return(redis.call('incr',ARGV[1])) 0 " + name) }
	c := n.signIn(0)
	_, err := succeed(c, words("SET counted 0 EX 100"), words("SET prolonged 0 EX 100"), unseen("prolonged"))
	devtest.Check(t, err)
	repeat(t, func(round int) error {
		time.Sleep(2 * time.Millisecond)
		batch := [][]string{unseen("counted"), words("EXPIRE prolonged 100")}
		if round%50 == 0 {
			batch = append(batch, []string{"SET", "rewritten", strconv.Itoa(round), "EX", "100"}, unseen("rewritten"))
		}
		_, err := succeed(c, batch...)
		return err
	})
	for _, name := range words("counted prolonged rewritten") {
		n.until(func(m api.Migration) bool {
			return slices.ContainsFunc(m.Progress.Parity.Keys, func(k api.Key) bool { return k.Text == name })
		})
	}
}

func TestASwitchHeedsKeysThatItsOwnComparisonMisses(t *testing.T) {
	t.Parallel()
	const keys = 20
	n := mirrored(t)
	run(t, n.signIn(0), keys, func(i int) []string { return []string{"SET", key(i), "v", "EX", "100"} })
	n.until(func(m api.Migration) bool { return m.Progress.InSync && m.Progress.Parity.Compared == keys })
	db := n.follower("")
	for i := range keys {
		devtest.Check(t, n.direct(db, "DEL", key(i)).Error())
	}
	n.refused("switch", "lacks", "of 20 keys")
}
