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
)

// ErrNoKey means that there is no such key.
var ErrNoKey = errors.New("no such key")

// Value is a key and the start of its value.
type Value struct {
	Key
	Length   int64
	Elements []Element
}

// Element is part of a value. Its label is empty in a string and a set.
type Element struct{ Label, Value Text }

// Read returns the start of a key's value. Like any read, it resets the key's idle time.
func (b *Browser) Read(ctx context.Context, space Keyspace, key string) (value Value, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if len(space.Sites) == 0 {
		return Value{}, ErrNoKey
	}
	site := space.Sites[slices.IndexFunc(space.Sites, func(s Site) bool { return s.Cluster == space.owner(key) })]
	err = fmt.Errorf("cluster %s has no primary", site.Cluster)
	// Any primary that answers knows the key's. Only those that the registry lists are dialled.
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
			// A redirect may give the node's other address, or no host. Then the rest are tried in turn.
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
	err = elements(ask, value.Type, most, func(label, text string) {
		if len(value.Elements) < maxElements {
			value.Elements = append(value.Elements, Element{clip(label), clip(text)})
		}
	})
	return value, err
}

// elements gives add about the first most of a value's elements.
func elements(ask func(string, ...string) valkey.ValkeyResult, kind string, most int, add func(label, text string)) error {
	count, last := strconv.Itoa(most), strconv.Itoa(most-1)
	switch kind {
	case "string":
		text, err := ask("GETRANGE", "0", strconv.Itoa(maxTextBytes)).ToString()
		add("", text)
		return err
	case "list":
		texts, err := ask("LRANGE", "0", last).AsStrSlice()
		for i, text := range texts {
			add(strconv.Itoa(i), text)
		}
		return err
	case "set":
		texts, err := ask("SRANDMEMBER", count).AsStrSlice()
		for _, text := range slices.Sorted(slices.Values(texts)) {
			add("", text)
		}
		return err
	case "hash":
		step, err := ask("HSCAN", "0", "COUNT", count).AsScanEntry()
		for pair := range slices.Chunk(step.Elements, 2) {
			add(pair[0], pair[1])
		}
		return err
	case "zset":
		members, err := ask("ZRANGE", "0", last, "WITHSCORES").AsZScores()
		for _, member := range members {
			add(strconv.FormatFloat(member.Score, 'f', -1, 64), member.Member)
		}
		return err
	}
	entries, err := ask("XRANGE", "-", "+", "COUNT", count).AsXRangeSlices()
	for _, entry := range entries {
		for _, field := range entry.FieldValues {
			add(entry.ID+" "+field.Field, field.Value)
		}
	}
	return err
}
