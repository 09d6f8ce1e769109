package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// CacheVariable names the environment variable that moves the cache folder.
const CacheVariable = "LEASEHOLD_CACHE"

// sharedCache replaces root's own cache folder, which other users cannot enter.
const sharedCache = "/var/cache/leasehold"

// prefix is the folder into which Install puts its copy.
func (t Tool) prefix() (string, error) {
	cache := os.Getenv(CacheVariable)
	switch {
	case cache != "":
	case t.changesUser():
		cache = sharedCache
	default:
		own, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("set %s to a folder for %s: %w", CacheVariable, t.name, err)
		}
		cache = filepath.Join(own, "leasehold")
	}
	return filepath.Abs(filepath.Join(cache, strings.ToLower(t.name)))
}

// installedIn returns the folder that has the programs after Install.
func (t Tool) installedIn(prefix string) string {
	if t.conda == "" {
		return filepath.Join(prefix, "usr", "bin")
	}
	return filepath.Join(prefix, "bin")
}

// Install is Find, except that it first installs a copy into the cache folder
// where there is no suitable one. It reports progress to log.
func (t Tool) Install(ctx context.Context, log io.Writer) (string, error) {
	folder, err := t.Find(ctx)
	missing, ok := errors.AsType[*MissingError](err)
	if !ok {
		return folder, err
	}
	source := t.source()
	if source.installer == "" {
		return "", fmt.Errorf("%s\nInstall it (%s)%s", missing.summary(), t.advice, source.advice)
	}
	prefix, err := t.prefix()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return "", fmt.Errorf("make the cache folder (%s moves it): %w", CacheVariable, err)
	}
	_, _ = fmt.Fprintf(log, "%s\nInstalling %s into %s\n", missing.summary(), source.name, prefix)
	if err := source.fetch(ctx, source.installer, prefix, log); err != nil {
		return "", fmt.Errorf("install %s into %s with %s: %w", source.name, prefix, source.installer, err)
	}
	folder = t.installedIn(prefix)
	if err := t.check(ctx, folder); err != nil {
		return "", fmt.Errorf("the %s installed in %s is of no use (%s moves it): %w", t.name, prefix, CacheVariable, err)
	}
	return folder, nil
}
