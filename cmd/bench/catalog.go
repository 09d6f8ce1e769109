package main

import (
	"crypto/rand"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

// catalog is an application's items, each known by a number. It says what an
// item's key and value are, and is safe for concurrent use.
type catalog struct {
	prefix string
	// keyBytes is the length to which keys are padded.
	keyBytes int
	// value returns the same for an item every time. Callers must not change it.
	value func(item int) []byte
	// lifetime is nil if items never expire.
	lifetime func(item int) time.Duration
}

// newCatalog returns items of one size that never expire. Their names are new in
// every run, since a hit-rate curve samples keys by name and could be lucky with fixed ones.
func newCatalog(keyBytes, valueBytes int) catalog {
	value := []byte(filler(valueBytes))
	return catalog{prefix: rand.Text()[:6] + ":", keyBytes: keyBytes, value: func(int) []byte { return value }}
}

func (c catalog) appendKey(dst []byte, item int) []byte {
	var keyRoom [128]byte
	var numberRoom [20]byte
	key, number := append(keyRoom[:0], c.prefix...), strconv.AppendInt(numberRoom[:0], int64(item), 10)
	for len(key)+len(number) < c.keyBytes {
		key = append(key, '0')
	}
	return resp.AppendBulk(dst, append(key, number...))
}

func (c catalog) get(next numbers) command {
	return func(dst []byte) []byte { return c.appendKey(resp.AppendBulk(resp.AppendArray(dst, 2), "GET"), next()) }
}

func (c catalog) set(next numbers) command {
	return func(dst []byte) []byte {
		item := next()
		var options []string
		if c.lifetime != nil {
			options = []string{"PX", strconv.FormatInt(c.lifetime(item).Milliseconds(), 10)}
		}
		dst = c.appendKey(resp.AppendBulk(resp.AppendArray(dst, 3+len(options)), "SET"), item)
		return resp.AppendBulks(resp.AppendBulk(dst, c.value(item)), options...)
	}
}

// readAside gets the items, and writes those that it did not get.
func (c catalog) readAside(from *client, items []int, replies *tally) (misses int, err error) {
	var missing []int
	answered := inOrder(items)
	err = from.exchange(len(items), c.get(inOrder(items)), func(reply []byte) {
		replies.count(reply)
		if item := answered(); resp.IsNull(reply) || resp.IsError(reply) {
			missing = append(missing, item)
		}
	})
	if err != nil || len(missing) == 0 {
		return 0, err
	}
	return len(missing), from.exchange(len(missing), c.set(inOrder(missing)), replies.count)
}
