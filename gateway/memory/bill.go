package memory

import (
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// Bill prices a transaction. The nodes cannot say what its earlier commands will
// have done to the sources of later ones, so it keeps count of that.
type Bill struct {
	quota *Quota
	sizer Sizer
	total Write
	// shares has the part of the cost for each of total.Keys.
	shares []int64
	// maxExtra is that of all commands. copied is the part that comes from other
	// keys, which the size of the request does not bound, and largest the most
	// of that in one command.
	maxExtra, copied, largest int64
	added                     map[string]int64
	// origins has, for the new name of a key, the name that the nodes know.
	origins map[string][]byte
}

// NewBill returns a bill for no command yet.
func (q *Quota) NewBill(router Sizer) *Bill {
	return &Bill{quota: q, sizer: router, added: make(map[string]int64), origins: make(map[string][]byte)}
}

// Appraise adds a command that writes, and returns its own price or a refusal.
func (b *Bill) Appraise(spec *command.Spec, req resp.Request, keys [][]byte) (p Price, failed *refusal.Error) {
	if p, failed = b.quota.Appraise(b, spec, req, keys); failed != nil {
		return p, failed
	}
	if spec.Name == "rename" || spec.Name == "renamenx" {
		b.origins[string(keys[1])] = b.origin(keys[0])
		b.added[string(keys[1])] += b.added[string(keys[0])]
	}
	if spec.Name == "move" { // Later commands may copy it, in a database where the nodes do not know it yet.
		sizes, failed := b.Sizes(keys)
		if failed != nil {
			return p, failed
		}
		b.added[string(keys[0])] = sizes[0]
	}
	if p.Read > 0 {
		b.copied, b.largest = b.copied+p.Doubt, max(b.largest, p.Doubt)
	}
	b.maxExtra += p.Doubt
	for _, key := range p.Keys {
		// Results that feed each other double with each command.
		b.added[string(key)] = min(b.added[string(key)]+p.Cost+p.Doubt, 1<<40)
	}
	b.Add(p.Write)
	return p, nil
}

// Add adds a cost that is known.
func (b *Bill) Add(w Write) {
	b.total.Cost, b.total.Keys = b.total.Cost+w.Cost, append(b.total.Keys, w.Keys...)
	for range w.Keys {
		b.shares = append(b.shares, w.Cost/int64(len(w.Keys)))
	}
}

// Total returns what to pay. Nothing is measured between the commands, so only
// one result can be guessed at.
func (b *Bill) Total() Write {
	whole := b.copied - b.largest
	keys := heaviestFirst(b.total.Keys, func(i int) int64 { return b.shares[i] })
	return Write{Cost: b.total.Cost + whole + b.quota.Guess(b.maxExtra-whole), Most: b.total.Cost + b.maxExtra, Keys: keys}
}

func (b *Bill) origin(key []byte) []byte {
	if origin, renamed := b.origins[string(key)]; renamed {
		return origin
	}
	return key
}

// SelectedDatabase returns the router's, which its owner sets for each command.
func (b *Bill) SelectedDatabase() int { return b.sizer.SelectedDatabase() }

// Lengths returns the lengths that the strings have before the transaction.
func (b *Bill) Lengths(keys [][]byte) (lengths []int64, failed *refusal.Error) {
	return b.sizer.Lengths(keys)
}

// Sizes returns the most that the keys take after the commands so far.
func (b *Bill) Sizes(keys [][]byte) (sizes []int64, failed *refusal.Error) {
	return b.afterCommands(b.sizer.Sizes, keys)
}

// ExpiringSizes is Sizes for keys that had an expiry before the transaction. Others have only what it has added.
func (b *Bill) ExpiringSizes(keys [][]byte) (sizes []int64, failed *refusal.Error) {
	return b.afterCommands(b.sizer.ExpiringSizes, keys)
}

func (b *Bill) afterCommands(ask func([][]byte) ([]int64, *refusal.Error), keys [][]byte) (sizes []int64, failed *refusal.Error) {
	stored := make([][]byte, len(keys))
	for i, key := range keys {
		stored[i] = b.origin(key)
	}
	sizes, failed = ask(stored)
	for i := range sizes {
		sizes[i] += b.added[string(keys[i])]
	}
	return sizes, failed
}
