package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/internal/series"
	"example.com/leasehold/internal/snapshot"
)

// saveInterval is the time between tries to save a snapshot.
const saveInterval = time.Second

// savedSnapshot is the last snapshot on disk, from which a gateway starts while
// tenantd is away. Trouble with it is logged, and never stops the gateway. It is for one
// goroutine at a time.
type savedSnapshot struct {
	path    string
	current prometheus.Gauge
	log     *slog.Logger
	// onDisk is what the file holds, and unsaved what it should hold instead. Either can be nil.
	onDisk, unsaved *snapshot.Kept
	lastTry         time.Time
}

// newSavedSnapshot names the file after the token and the pool, so that gateways of
// different installations and pools can share a folder.
func newSavedSnapshot(dir, token, pool string, current prometheus.Gauge, log *slog.Logger) *savedSnapshot {
	return &savedSnapshot{path: filepath.Join(dir, "snapshot-"+snapshot.HashSecret(token + "\n" + pool)[:16]+".json"), current: current, log: log}
}

// load returns the snapshot, or nil.
func (s *savedSnapshot) load() *snapshot.Kept {
	file, err := os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		defer func() { _ = file.Close() }()
		s.onDisk, err = decodeSnapshot(file, &snapshot.Kept{})
	}
	if err != nil {
		s.log.Warn("cannot use the saved snapshot, so nobody is served until tenantd answers", "file", s.path, "error", err)
	}
	s.current.Set(series.Truth(s.onDisk != nil))
	return s.onDisk
}

// save writes a snapshot. If it cannot, the older file stays for as long as it is safe to start from.
func (s *savedSnapshot) save(kept *snapshot.Kept) {
	s.lastTry = time.Now()
	err := s.write(kept)
	if err != nil && s.onDisk != nil && !stillHolds(&s.onDisk.Snapshot, &kept.Snapshot) {
		s.remove()
		if err = s.write(kept); err != nil { // the old file's space may be enough
			s.log.Error("the saved snapshot is outdated and cannot be replaced, so a restart will need tenantd", "error", err)
		}
	}
	s.current.Set(series.Truth(err == nil))
	switch {
	case err != nil && s.unsaved == nil:
		s.log.Error("cannot save the snapshot, and will keep trying; check --state-dir", "error", err)
	case err == nil && s.unsaved != nil:
		s.log.Info("the snapshot is saved again")
	}
	s.unsaved = kept
	if err == nil {
		s.onDisk, s.unsaved = kept, nil
	}
}

// keepTrying saves an unsaved snapshot in the background. Nothing else may be called until stop has returned.
func (s *savedSnapshot) keepTrying(ctx context.Context) (stop func()) {
	if s.unsaved == nil {
		return func() {}
	}
	if time.Since(s.lastTry) > saveInterval {
		s.save(s.unsaved) // a poll that fails at once leaves the background no time
	}
	ctx, cancel := context.WithCancel(ctx)
	var trying sync.WaitGroup
	trying.Go(func() {
		for s.unsaved != nil && ctx.Err() == nil {
			select {
			case <-time.After(saveInterval - time.Since(s.lastTry)):
				s.save(s.unsaved)
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		trying.Wait()
	}
}

// stillHolds reports whether everything that an older snapshot says of its tenants is still true, so that it is safe to
// start from. It may lack tenants and credentials that have been added since.
func stillHolds(older, newer *snapshot.Snapshot) bool {
	tenants := make(map[snapshot.TenantID]snapshot.Tenant, len(newer.Tenants))
	for _, t := range newer.Tenants {
		tenants[t.ID] = t
	}
	for _, was := range older.Tenants {
		is := tenants[was.ID]
		if !allIn(was.Credentials, is.Credentials) {
			return false
		}
		is.Credentials = was.Credentials
		if !reflect.DeepEqual(was, is) {
			return false
		}
	}
	return allIn(older.Faults, newer.Faults)
}

func allIn[T any](some, all []T) bool {
	return !slices.ContainsFunc(some, func(wanted T) bool {
		return !slices.ContainsFunc(all, func(other T) bool { return reflect.DeepEqual(wanted, other) })
	})
}

// remove deletes the file or, in a folder that cannot be written, empties it.
func (s *savedSnapshot) remove() {
	if err := os.Remove(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) && os.Truncate(s.path, 0) != nil {
		s.log.Error("cannot remove the outdated snapshot; remove it before this gateway restarts", "error", err)
	}
	s.onDisk = nil
	s.current.Set(0)
}

// write does not use renameio.WriteFile, which keeps the mode of the file that it replaces.
func (s *savedSnapshot) write(snap *snapshot.Kept) error {
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(s.path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(dir))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := json.NewEncoder(file).Encode(snap); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
