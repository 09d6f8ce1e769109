package mover

import (
	"context"
	"slices"
	"strings"
	"time"
)

// freeBytes of a changed key do not count against the limit. The tenant's own quota
// bounds its changes, and a follower that cannot keep up with them is of no use.
const freeBytes = 1 << 10

// copyBatch copies keys that the caller has claimed, and releases them. It leaves
// large ones to copyChunks. It returns the bytes to wait for, where each key has free.
func (l *Leg) copyBatch(ctx context.Context, keys []keyID, free int) (due int, err error) {
	as := asDump
	if l.foreignDumps.Load() {
		as = asItems
	}
	outcomes := make([]copied, len(keys))
	values, err := readAll(ctx, as, keys, l.leaderOf)
	if fatal(err) {
		return 0, err
	} else if err != nil {
		for i, key := range keys {
			outcomes[i] = copied{key: key, refusal: err}
		}
		l.release(outcomes...)
		return 0, nil
	}
	if err := l.confirmRead(ctx, keys...); err != nil {
		return 0, err
	}
	if err := eachNode(keys, l.followerOf, func(to *node, positions []int) error {
		for len(positions) > 0 {
			var commands [][]string
			var ends []int
			var bytes int
			for _, p := range positions {
				outcomes[p], commands = plan(commands, keys[p], &values[p], shift(l.leaderOf(keys[p]), to))
				if ends = append(ends, len(commands)); !outcomes[p].large {
					bytes += values[p].size
				}
				if bytes >= writeBytes {
					break
				}
			}
			if err := l.awaitRoom(ctx, to.primary, bytes); err != nil {
				return err
			}
			_, errs := to.pipeline(ctx, commands)
			if err := worst(errs); fatal(err) {
				return err
			}
			start := 0
			for i, end := range ends {
				outcomes[positions[i]].refusal, start = worst(errs[start:end]), end
			}
			positions = positions[len(ends):]
		}
		return nil
	}); err != nil {
		return 0, err
	}

	var again []keyID
	outcomes = slices.DeleteFunc(outcomes, func(o copied) bool {
		foreign := as == asDump && o.refusal != nil &&
			(strings.Contains(o.refusal.Error(), "DUMP payload version") || strings.Contains(o.refusal.Error(), "Bad data format"))
		if foreign {
			again = append(again, o.key)
		}
		due += max(0, o.bytes-free)
		return foreign
	})
	if l.release(outcomes...); len(again) == 0 {
		return due, nil
	}
	l.foreignDumps.Store(true)
	return l.copyBatch(ctx, again, free)
}

// plan appends the commands that give the follower a value, and returns the outcome
// should they succeed.
func plan(commands [][]string, key keyID, v *value, shift int64) (copied, [][]string) {
	o := copied{key: key, bytes: len(v.dump) + itemBytes(v.items), took: keyCost + time.Duration(v.size)*dumpByteCost}
	switch {
	case v.kind == absent:
		return o, append(commands, []string{"UNLINK", key.name})
	// A dump has the expiry of a hash's fields by the leader's clock.
	case !v.whole, v.kind == "stream" && v.dump == "", v.kind == "hash" && v.dump != "" && shift != 0:
		return copied{key: key, large: true, took: time.Duration(v.size) * chunkByteCost}, commands
	case v.dump != "":
		if o.bytes = max(o.bytes, v.size/4); v.grouped { // a dump can be compressed far beyond the work that it takes
			o.groups = o.took
		}
		return o, append(commands, []string{"RESTORE", key.name, decimal(max(0, later(v.expires, shift))), v.dump, "REPLACE", "ABSTTL", "IDLETIME", decimal(v.idle)})
	}
	commands = append(append(commands, []string{"UNLINK", key.name}), additions(v.kind, key.name, v.items, shift)...)
	if v.expires != forever {
		commands = append(commands, []string{"PEXPIREAT", key.name, decimal(later(v.expires, shift))})
	}
	return o, commands
}
