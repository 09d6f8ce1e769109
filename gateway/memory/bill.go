package memory

import (
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// Bill prices a transaction. A command's price can depend on the sizes of keys that earlier commands of the
// transaction will change. The nodes cannot know that yet, so Bill tracks it, and acts as the Sizer.
type Bill struct {
	quota *Quota
	sizer Sizer
	total Write
	// shares has the part of the cost for each of total.Keys.
	shares []int64
	// maxExtra is the sum of the commands' Price.MaxExtra. copied is the part from commands that read other keys,
	// which the size of the request does not bound. largest is the most of that in one command.
	maxExtra, copied, largest int64
	// added has the most bytes that the commands so far add to each key.
	added map[string]int64
	// origins maps the new name of a renamed key to the name that the nodes know.
	origins map[string][]byte
}

// NewBill returns an empty bill.
func (q *Quota) NewBill(sizer Sizer) *Bill {
	return &Bill{quota: q, sizer: sizer, added: make(map[string]int64), origins: make(map[string][]byte)}
}

// AddCommand adds a command that writes, and returns the command's own price or a refusal.
func (b *Bill) AddCommand(spec *command.Spec, req resp.Request, keys [][]byte) (p Price, failed *refusal.Error) {
	if p, failed = b.quota.PriceOf(b, spec, req, keys); failed != nil {
		return p, failed
	}
	switch {
	case spec.Renames:
		b.origins[string(keys[1])] = b.origin(keys[0])
		b.added[string(keys[1])] += b.added[string(keys[0])]
	case spec.MovesToDatabase: // Later commands may copy the key, in a database where the nodes do not have it yet.
		sizes, failed := b.Sizes(keys)
		if failed != nil {
			return p, failed
		}
		b.added[string(keys[0])] = sizes[0]
	}
	if p.SourceBytes > 0 {
		b.copied, b.largest = b.copied+p.MaxExtra, max(b.largest, p.MaxExtra)
	}
	b.maxExtra += p.MaxExtra
	for _, key := range p.Keys {
		// Results that feed each other can double with each command, so the sum is kept from overflowing.
		b.added[string(key)] = min(b.added[string(key)]+p.Cost+p.MaxExtra, 1<<40)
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

// Total returns what to pay for the transaction. Nothing is measured between its commands, so only the largest
// stored result gets by with a Prepayment. The others are paid for in full.
func (b *Bill) Total() Write {
	whole := b.copied - b.largest
	keys := heaviestFirst(b.total.Keys, func(i int) int64 { return b.shares[i] })
	return Write{Cost: b.total.Cost + whole + b.quota.Prepayment(b.maxExtra-whole), MaxGrowth: b.total.Cost + b.maxExtra, Keys: keys}
}

func (b *Bill) origin(key []byte) []byte {
	if origin, renamed := b.origins[string(key)]; renamed {
		return origin
	}
	return key
}

// SelectedDatabase returns the underlying Sizer's, which the caller sets for each command.
func (b *Bill) SelectedDatabase() int { return b.sizer.SelectedDatabase() }

// Lengths returns the lengths that the strings have before the transaction.
func (b *Bill) Lengths(keys [][]byte) (lengths []int64, failed *refusal.Error) {
	return b.sizer.Lengths(keys)
}

// Sizes returns the most that the keys take after the commands so far.
func (b *Bill) Sizes(keys [][]byte) (sizes []int64, failed *refusal.Error) {
	return b.afterCommands(b.sizer.Sizes, keys)
}

// ExpiringSizes is Sizes for keys that had an expiry before the transaction. For other keys it returns only what
// the transaction has added.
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
