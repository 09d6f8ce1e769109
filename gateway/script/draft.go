package script

import (
	"math/rand/v2"
	"time"
)

// Draft is a tenant's scripts as the commands of a transaction will find them.
// It changes nothing in the store, since the transaction may yet be aborted.
type Draft struct {
	// Group is shared by all the transaction's runs, and by no others.
	Group Group

	store   *Store
	flushed bool
	added   map[string]*Script
}

// Draft returns a draft with no changes.
func (s *Store) Draft() *Draft {
	return &Draft{Group: Group(rand.Uint64()), store: s, added: make(map[string]*Script)}
}

// Cached returns a script without asking anyone, or nil.
func (d *Draft) Cached(sha string) *Script {
	if script := d.added[sha]; script != nil || d.flushed {
		return script
	}
	return d.store.Cached(sha)
}

// Find returns a script that is not Cached, or nil.
func (d *Draft) Find(sha string, late time.Duration) *Script {
	if d.flushed {
		return nil
	}
	return d.store.Find(sha, late)
}

// Admit compiles a script that is not Cached, and adds it to the draft alone.
func (d *Draft) Admit(source []byte, keys [][]byte, late time.Duration) (script *Script, failed []byte) {
	if script, failed = d.store.compile(source, keys, late); failed == nil {
		d.added[script.SHA] = script
	}
	return script, failed
}

// Flush forgets every script.
func (d *Draft) Flush() {
	clear(d.added)
	d.flushed = true
}
