package mover

import (
	"cmp"
	"context"
	"crypto/sha1"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/engine"
)

//go:embed read.lua
var readSource string

// readSHA is the name under which nodes keep readSource.
var readSHA = fmt.Sprintf("%x", sha1.Sum([]byte(readSource)))

const (
	// A key of up to smallBytes is read in one piece. One call reads about chunkBytes in all, which takes a
	// node a millisecond or two.
	smallBytes = 64 << 10
	chunkBytes = 128 << 10
)

// form is what to read of a key.
type form string

const (
	asType form = "type"
	asDump form = "dump"
	// asItems is the content as a flat list of strings. A string has one item, and a list or a set one for
	// each element. A sorted set has pairs of member and score, and a hash triples of field, value and
	// expiry. A stream has for each entry its ID, the number of its fields and values, and those; and at the
	// end the stream's last ID.
	asItems form = "items"
)

const (
	// absent is what TYPE answers for a key that does not exist.
	absent = "none"
	// noExpiry is the expiry of a key or a field that has none.
	noExpiry = -1
)

// value is a key as a node described it.
type value struct {
	kind string
	// hasGroups is true for a stream with consumer groups.
	hasGroups bool
	size      int
	// expires is in milliseconds on the node's clock, and idle in seconds.
	expires, idle int64
	// complete is true if dump or items holds the whole content. Otherwise the key must be read in chunks.
	complete bool
	dump     string
	items    []string
}

// read runs read.lua until it has described all the keys, which must belong to this node.
func (db *dbConn) read(ctx context.Context, as form, keys []string) ([]value, error) {
	const fields = 5
	values := make([]value, 0, len(keys))
	options := []string{string(as), decimal(smallBytes), decimal(chunkBytes), strconv.FormatBool(db.cluster.commands["hpexpiretime"])}
	for len(values) < len(keys) {
		words := slices.Concat([]string{"EVALSHA", readSHA, "0"}, options, keys[len(values):])
		found, err := db.array(ctx, words...)
		if engine.ErrorCode(err) == "NOSCRIPT" {
			words[0], words[1] = "EVAL", readSource
			found, err = db.array(ctx, words...)
		}
		if engine.ErrorCode(err) == "BUSY" && sleep(ctx, busyRetryDelay) {
			continue
		} else if err != nil || len(found) == 0 || len(found)%fields != 0 {
			return nil, cmp.Or(err, fmt.Errorf("node %s did not describe the keys", db.addr))
		}
		for f := range slices.Chunk(found, fields) {
			v := value{size: int(integer(f[1])), expires: integer(f[2]), idle: integer(f[3]), complete: !f[4].IsInt64()}
			v.kind, v.hasGroups = strings.CutSuffix(text(f[0]), " with groups")
			switch {
			case v.kind == absent:
				v.complete = true
			case f[4].IsArray():
				v.items = texts(f[4])
			case v.complete:
				v.dump = text(f[4])
			}
			values = append(values, v)
		}
	}
	return values, nil
}

// readAll describes keys, each on the connection that route gives for it.
func readAll(ctx context.Context, as form, keys []keyID, route func(key keyID) *dbConn) ([]value, error) {
	values := make([]value, len(keys))
	return values, forEachDatabase(keys, route, func(db *dbConn, positions []int) error {
		own := make([]string, len(positions))
		for i, position := range positions {
			own[i] = keys[position].name
		}
		found, err := db.read(ctx, as, own)
		for i, v := range found {
			values[positions[i]] = v
		}
		return err
	})
}

// shiftExpiry converts an expiry time to a clock that is ahead by shift milliseconds, without overflowing.
func shiftExpiry(expires, shift int64) int64 {
	if expires == noExpiry {
		return noExpiry
	}
	return min(expires, math.MaxInt64-max(shift, 0)) + shift
}

// appendCommands returns the commands that add items, in the form asItems, to a key of any type but stream.
func appendCommands(kind, key string, items []string, shift int64) [][]string {
	if len(items) == 0 {
		return nil
	}
	switch kind {
	case "string":
		return [][]string{{"APPEND", key, items[0]}}
	case "list":
		return [][]string{append([]string{"RPUSH", key}, items...)}
	case "set":
		return [][]string{append([]string{"SADD", key}, items...)}
	case "zset":
		add := []string{"ZADD", key}
		for pair := range slices.Chunk(items, 2) {
			add = append(add, pair[1], pair[0])
		}
		return [][]string{add}
	}
	commands := [][]string{{"HSET", key}}
	for field := range slices.Chunk(items, 3) {
		commands[0] = append(commands[0], field[0], field[1])
		if expires, _ := strconv.ParseInt(field[2], 10, 64); expires != noExpiry {
			// HPEXPIRETIME gives -2 for a field that has just expired. A time in the past deletes it on the
			// follower too.
			commands = append(commands, []string{"HPEXPIREAT", key, decimal(max(1, shiftExpiry(expires, shift))), "FIELDS", "1", field[0]})
		}
	}
	return commands
}

func itemBytes(items []string) (bytes int) {
	for _, item := range items {
		bytes += len(item)
	}
	return bytes
}
