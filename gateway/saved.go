package gateway

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"example.com/leasehold/internal/snapshot"
)

// savedSnapshot is the last snapshot on disk, from which a gateway starts while
// tenantd is away. Trouble with it is logged, and never stops the gateway.
type savedSnapshot struct {
	path string
	log  *slog.Logger
}

// newSavedSnapshot names the file after the token and the pool, so that gateways of
// different installations and pools can share a folder.
func newSavedSnapshot(dir, token, pool string, log *slog.Logger) savedSnapshot {
	return savedSnapshot{filepath.Join(dir, "snapshot-"+snapshot.HashSecret(token + "\n" + pool)[:16]+".json"), log}
}

// load returns the snapshot, or nil.
func (s savedSnapshot) load() *snapshot.Snapshot {
	file, err := os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var snap *snapshot.Snapshot
	if err == nil {
		defer func() { _ = file.Close() }()
		snap, err = decodeSnapshot(file, nil)
	}
	if err != nil {
		s.log.Warn("cannot use the saved snapshot, so nobody is served until tenantd answers", "file", s.path, "error", err)
	}
	return snap
}

// save reports whether it did.
func (s savedSnapshot) save(snap *snapshot.Snapshot) bool {
	err := s.write(snap)
	if err != nil {
		// An older one could bring back a credential that has been revoked.
		s.remove()
		s.log.Error("cannot save the snapshot, so a restart will need tenantd; check --state-dir", "error", err)
	}
	return err == nil
}

func (s savedSnapshot) remove() { _ = os.Remove(s.path) }

// write does not use renameio.WriteFile, which keeps the mode of the file that it replaces.
func (s savedSnapshot) write(snap *snapshot.Snapshot) error {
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
