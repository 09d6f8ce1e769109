package mover

import (
	"context"

	"strings"
	"time"
)

// freeBytes of each changed key do not count against Limits.Bytes. The tenant's own quota already bounds its
// changes, and a follower that cannot keep up with them is of no use.
const freeBytes = 1 << 10

// copyBatch copies keys that the caller has taken from the backlog, and releases them. Large keys go back
// for the chunk workers. It returns the bytes to charge to the pacer: those beyond free, for each key.
func (s *Syncer) copyBatch(ctx context.Context, keys []keyID, free int) (charged int, err error) {
	as := asDump
	if s.dumpsRefused.Load() {
		as = asItems
	}
	results := make([]copyResult, len(keys))
	values, err := readAll(ctx, as, keys, s.leaderOf)
	if fatal(err) {
		return 0, err
	}
	if err != nil {
		for i, key := range keys {
			results[i] = copyResult{key: key, refusal: err}
		}
		s.release(results...)
		return 0, nil
	}
	if err := s.checkLeaderKeptKeys(ctx, keys...); err != nil {
		return 0, err
	}
	b := batch{keys, values, results}
	err = forEachDatabase(keys, s.followerOf, func(to *dbConn, positions []int) (err error) {
		for len(positions) > 0 && err == nil {
			positions, err = s.writeSome(ctx, to, b, positions)
		}
		return err
	})
	if err != nil {
		return 0, err
	}

	var finished []copyResult
	var retry []keyID
	for _, result := range results {
		charged += max(0, result.bytes-free)
		if as == asDump && isDumpFormatError(result.refusal) {
			retry = append(retry, result.key)
		} else {
			finished = append(finished, result)
		}
	}
	s.release(finished...)
	if len(retry) == 0 {
		return charged, nil
	}
	s.dumpsRefused.Store(true)
	return s.copyBatch(ctx, retry, free)
}

// batch holds keys, what the leader has for each, and the result of writing each, in the same order.
type batch struct {
	keys    []keyID
	values  []value
	results []copyResult
}

// writeSome writes the batch's keys at the first of positions, up to about writeBytes, in one round trip. It
// fills in their results, and returns the positions that are left.
func (s *Syncer) writeSome(ctx context.Context, to *dbConn, b batch, positions []int) (left []int, err error) {
	var commands [][]string
	var ends []int // For each key, the index in commands after its last one.
	var bytes int
	for _, p := range positions {
		shift := clockShift(s.leaderOf(b.keys[p]), to)
		b.results[p], commands = writeCommands(commands, b.keys[p], &b.values[p], shift)
		ends = append(ends, len(commands))
		if !b.results[p].large {
			bytes += b.values[p].size
		}
		if bytes >= writeBytes {
			break
		}
	}
	if err := s.awaitRoom(ctx, to.primary, bytes); err != nil {
		return nil, err
	}
	_, errs := to.pipeline(ctx, commands)
	if err := worstError(errs); fatal(err) {
		return nil, err
	}
	start := 0
	for i, end := range ends {
		b.results[positions[i]].refusal = worstError(errs[start:end])
		start = end
	}
	return positions[len(ends):], nil
}

// isDumpFormatError reports whether RESTORE failed because the follower's engine cannot read the leader's dumps.
func isDumpFormatError(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "DUMP payload version") || strings.Contains(err.Error(), "Bad data format"))
}

// writeCommands appends to commands those that give the follower the value v. It also returns the result to
// record if they succeed. For a key that needs chunks it appends nothing. shift is as from clockShift.
func writeCommands(commands [][]string, key keyID, v *value, shift int64) (copyResult, [][]string) {
	result := copyResult{key: key, bytes: len(v.dump) + itemBytes(v.items), took: baseCopyTime + time.Duration(v.size)*dumpTimePerByte}
	switch {
	case v.kind == absent:
		return result, append(commands, []string{"UNLINK", key.name})
	// Only the chunk workers can rebuild a stream. A hash is rebuilt if the clocks differ, because its dump
	// has the fields' expiry times by the leader's clock.
	case !v.complete, v.kind == "stream" && v.dump == "", v.kind == "hash" && v.dump != "" && shift != 0:
		return copyResult{key: key, large: true, took: time.Duration(v.size) * chunkTimePerByte}, commands
	case v.dump != "":
		// A compressed dump can be far smaller than the work of restoring it.
		result.bytes = max(result.bytes, v.size/4)
		if v.hasGroups {
			result.groupsTook = result.took
		}
		return result, append(commands, []string{"RESTORE", key.name, decimal(max(0, shiftExpiry(v.expires, shift))), v.dump, "REPLACE", "ABSTTL", "IDLETIME", decimal(v.idle)})
	}
	commands = append(append(commands, []string{"UNLINK", key.name}), appendCommands(v.kind, key.name, v.items, shift)...)
	if v.expires != noExpiry {
		commands = append(commands, []string{"PEXPIREAT", key.name, decimal(shiftExpiry(v.expires, shift))})
	}
	return result, commands
}
