package browse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

const (
	maxElements = 100
	// readBytes is about the most that is fetched of a value with several elements.
	readBytes = 1 << 20
	// maxElementBytes is the mean size above which no element is fetched, since a node
	// can send only whole ones.
	maxElementBytes = 4 << 20
	// hashSteps bounds the calls of HSCAN, which can return little from a hash whose table is mostly empty.
	hashSteps = 10
)

// ErrNoKey means that there is no such key.
var ErrNoKey = errors.New("no such key")

// Value is a key and the start of its value.
type Value struct {
	Key
	Length   int64
	Elements []Element
	// Shown is how much of Length the Elements cover. A stream's entry counts only if all its fields are there.
	Shown int64
}

// Element is part of a value. Its label is empty in a string and a set.
type Element struct{ Label, Value Text }

// Read returns the start of a key's value. Like any read, it resets the key's idle time.
func (b *Browser) Read(ctx context.Context, space Keyspace, key string) (value Value, err error) {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	if len(space.Databases) == 0 {
		return Value{}, ErrNoKey
	}
	site := space.Databases[slices.IndexFunc(space.Databases, func(s Database) bool { return s.Cluster == space.owner(key) })]
	err = fmt.Errorf("cluster %s has no primary", site.Cluster)
	// Any primary either has the key or redirects to the one that does. Only addresses that the registry
	// lists are dialled.
	for left := slices.Clone(site.Primaries); len(left) > 0 && ctx.Err() == nil; {
		err = b.visit(ctx, site, left[0], 1, func(n node) (err error) {
			value, err = n.read(ctx, key)
			return err
		})
		if err == nil || errors.Is(err, ErrNoKey) {
			break
		}
		left = left[1:]
		if refusal, ok := errors.AsType[*valkey.ValkeyError](err); ok {
			addr, moved := refusal.IsMoved()
			if !moved {
				break
			}
			// A redirect may give the node's other address, or no host. The remaining primaries are then
			// tried in turn.
			if slices.Contains(left, addr) {
				left = []string{addr}
			}
		}
	}
	return value, err
}

func (n node) read(ctx context.Context, key string) (Value, error) {
	keys, err := n.describe(ctx, []string{key})
	if err != nil {
		return Value{}, err
	} else if len(keys) == 0 {
		return Value{}, ErrNoKey
	}
	value := Value{Key: keys[0]}
	ask := func(name string, args ...string) valkey.ValkeyResult {
		return n.Do(ctx, n.build().Arbitrary(name).Keys(key).Args(args...).Build())[0]
	}
	length, known := map[string]string{"string": "STRLEN", "list": "LLEN", "set": "SCARD", "hash": "HLEN", "zset": "ZCARD", "stream": "XLEN"}[value.Type]
	if !known { // a module's type, on an external cluster
		return value, nil
	}
	if value.Length, err = ask(length).AsInt64(); err != nil {
		return Value{}, err
	}
	if value.Type != "string" && value.Bytes > maxElementBytes*value.Length {
		return value, nil
	}
	most := int(min(max(readBytes*value.Length/max(value.Bytes, 1), 1), maxElements))
	items, err := firstItems(ask, value.Type, most)
	for _, item := range items {
		if len(value.Elements)+len(item) > maxElements {
			if len(value.Elements) == 0 { // Otherwise nothing would show of a stream whose first entry has many fields.
				value.Elements = item[:maxElements]
			}
			break
		}
		value.Elements, value.Shown = append(value.Elements, item...), value.Shown+1
	}
	if value.Type == "string" && err == nil {
		value.Shown = int64(len(value.Elements[0].Value.Bytes))
	}
	return value, err
}

// firstItems returns about most items from the start of a value. An item is what the value's length counts.
// It is one Element, except that a stream's entry has an Element for each field.
func firstItems(ask func(string, ...string) valkey.ValkeyResult, kind string, most int) (items [][]Element, _ error) {
	count, last := strconv.Itoa(most), strconv.Itoa(most-1)
	add := func(label, text string) { items = append(items, []Element{{clip(label), clip(text)}}) }
	switch kind {
	case "string":
		text, err := ask("GETRANGE", "0", strconv.Itoa(maxTextBytes)).ToString()
		add("", text)
		return items, err
	case "list":
		texts, err := ask("LRANGE", "0", last).AsStrSlice()
		for i, text := range texts {
			add(strconv.Itoa(i), text)
		}
		return items, err
	case "set":
		texts, err := ask("SRANDMEMBER", count).AsStrSlice()
		for _, text := range slices.Sorted(slices.Values(texts)) {
			add("", text)
		}
		return items, err
	case "hash":
		var step valkey.ScanEntry
		var err error
		for range hashSteps {
			step, err = ask("HSCAN", strconv.FormatUint(step.Cursor, 10), "COUNT", strconv.Itoa(most-len(items))).AsScanEntry()
			for pair := range slices.Chunk(step.Elements, 2) {
				add(pair[0], pair[1])
			}
			if err != nil || step.Cursor == 0 || len(items) >= most {
				break
			}
		}
		return items, err
	case "zset":
		members, err := ask("ZRANGE", "0", last, "WITHSCORES").AsZScores()
		for _, member := range members {
			add(strconv.FormatFloat(member.Score, 'f', -1, 64), member.Member)
		}
		return items, err
	}
	entries, err := ask("XRANGE", "-", "+", "COUNT", count).AsXRangeSlices()
	for _, entry := range entries {
		var fields []Element
		for _, field := range entry.FieldValues[:min(len(entry.FieldValues), maxElements+1)] {
			fields = append(fields, Element{clip(entry.ID + " " + field.Field), clip(field.Value)})
		}
		items = append(items, fields)
	}
	return items, err
}
