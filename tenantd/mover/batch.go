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
func (s *Syncer) copyBatch(ctx context.Context, keys []keyID, free int) (due int, err error) {
	as := asDump
	if s.dumpsRefused.Load() {
		as = asItems
	}
	results := make([]copyResult, len(keys))
	values, err := readAll(ctx, as, keys, s.leaderOf)
	if fatal(err) {
		return 0, err
	} else if err != nil {
		for i, key := range keys {
			results[i] = copyResult{key: key, refusal: err}
		}
		s.release(results...)
		return 0, nil
	}
	if err := s.checkLeaderKeptKeys(ctx, keys...); err != nil {
		return 0, err
	}
	if err := forEachDatabase(keys, s.followerOf, func(to *dbConn, positions []int) error {
		for len(positions) > 0 {
			var commands [][]string
			var ends []int
			var bytes int
			for _, p := range positions {
				results[p], commands = writeCommands(commands, keys[p], &values[p], clockShift(s.leaderOf(keys[p]), to))
				if ends = append(ends, len(commands)); !results[p].large {
					bytes += values[p].size
				}
				if bytes >= writeBytes {
					break
				}
			}
			if err := s.awaitRoom(ctx, to.primary, bytes); err != nil {
				return err
			}
			_, errs := to.pipeline(ctx, commands)
			if err := worstError(errs); fatal(err) {
				return err
			}
			start := 0
			for i, end := range ends {
				results[positions[i]].refusal, start = worstError(errs[start:end]), end
			}
			positions = positions[len(ends):]
		}
		return nil
	}); err != nil {
		return 0, err
	}

	var again []keyID
	results = slices.DeleteFunc(results, func(o copyResult) bool {
		foreign := as == asDump && o.refusal != nil &&
			(strings.Contains(o.refusal.Error(), "DUMP payload version") || strings.Contains(o.refusal.Error(), "Bad data format"))
		if foreign {
			again = append(again, o.key)
		}
		due += max(0, o.bytes-free)
		return foreign
	})
	if s.release(results...); len(again) == 0 {
		return due, nil
	}
	s.dumpsRefused.Store(true)
	return s.copyBatch(ctx, again, free)
}

// writeCommands appends the commands that give the follower a value, and returns the outcome
// should they succeed.
func writeCommands(commands [][]string, key keyID, v *value, shift int64) (copyResult, [][]string) {
	o := copyResult{key: key, bytes: len(v.dump) + itemBytes(v.items), took: baseCopyTime + time.Duration(v.size)*dumpTimePerByte}
	switch {
	case v.kind == absent:
		return o, append(commands, []string{"UNLINK", key.name})
	// A dump has the expiry of a hash's fields by the leader's clock.
	case !v.complete, v.kind == "stream" && v.dump == "", v.kind == "hash" && v.dump != "" && shift != 0:
		return copyResult{key: key, large: true, took: time.Duration(v.size) * chunkTimePerByte}, commands
	case v.dump != "":
		if o.bytes = max(o.bytes, v.size/4); v.hasGroups { // a dump can be compressed far beyond the work that it takes
			o.groupsTook = o.took
		}
		return o, append(commands, []string{"RESTORE", key.name, decimal(max(0, shiftExpiry(v.expires, shift))), v.dump, "REPLACE", "ABSTTL", "IDLETIME", decimal(v.idle)})
	}
	commands = append(append(commands, []string{"UNLINK", key.name}), appendCommands(v.kind, key.name, v.items, shift)...)
	if v.expires != noExpiry {
		commands = append(commands, []string{"PEXPIREAT", key.name, decimal(shiftExpiry(v.expires, shift))})
	}
	return o, commands
}
