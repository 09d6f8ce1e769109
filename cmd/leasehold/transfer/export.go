package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"

	"example.com/leasehold/internal/rdb"
)

// Export writes the tenant's keys to a file that only its owner can read. The file
// appears, or replaces the one of that name, only once it is complete.
func (j *Job) Export(ctx context.Context, path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Lstat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; an export is written beside its final name, and then renamed", path)
	}
	failed := func(err error) error {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err // Its path is that of the temporary file.
		}
		return fmt.Errorf("write %s: %w", path, err)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return failed(err)
	}
	defer func() { _ = file.Cleanup() }() // An earlier error says more than this one would.
	spaces, err := j.tenantKeyspaces(ctx)
	if err != nil {
		return err
	}
	j.begin("exporting", totalKeys(spaces))
	out := rdb.NewWriter(file)
	reader := scanner{Job: j, limiter: j.newRateLimiter(), now: localTime, visit: func(entry rdb.Entry) error {
		j.advance(1)
		if entry.Unsupported != "" {
			return j.skip(entry, entry.Unsupported)
		}
		if err := out.Add(entry); err != nil {
			return failed(err)
		}
		j.copied(entry)
		return nil
	}}
	if err := reader.scan(ctx, spaces, filepath.Dir(path)); err != nil {
		return err
	}
	if err := out.Finish(); err != nil {
		return failed(err)
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return failed(err)
	}
	j.note("The file is not a snapshot of one instant: each key is as it was when it was read, and keys that were added, renamed or deleted meanwhile may or may not be in it.")
	return nil
}

// tenantKeyspaces returns the databases that the tenant has used.
func (j *Job) tenantKeyspaces(ctx context.Context) (spaces []keyspace, err error) {
	c, err := j.connect(ctx, ctx, j.Gateway, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	// INFO leaves out every database while a node is down, where DBSIZE fails.
	if err := j.ask(ctx, c, "DBSIZE").Error(); err != nil {
		return nil, j.Gateway.explain(err)
	}
	fields, err := j.info(ctx, c, "keyspace")
	if err != nil {
		return nil, j.Gateway.explain(err)
	}
	for _, database := range j.Tenant.Databases {
		keys := keysIn(fields["db"+strconv.Itoa(database)])
		if database < j.Tenant.Quota.DatabaseCount() {
			spaces = append(spaces, keyspace{j.Gateway, database, keys})
		} else if keys > 0 {
			return nil, j.checkDatabase(database)
		}
	}
	return spaces, nil
}

// checkDatabase returns an error for a database with keys that the tenant may not select.
func (j *Job) checkDatabase(database int) error {
	if count := j.Tenant.Quota.DatabaseCount(); database >= count {
		return fmt.Errorf("database %d has keys, and the tenant's quota of databases allows only 0 to %d; raise it with `leasehold tenants update %s --databases %d`",
			database, count-1, j.Tenant.Name, database+1)
	}
	return nil
}
