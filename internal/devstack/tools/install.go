package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// CacheVariable names the environment variable that moves the cache folder.
const CacheVariable = "LEASEHOLD_CACHE"

// sharedCache replaces root's own cache folder, which other users cannot enter.
const sharedCache = "/var/cache/leasehold"

// prefix is the conda environment that holds the pinned copy.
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

// Install is Find, except that it first installs the pinned copy from
// conda-forge where there is no suitable one. It reports progress to log.
func (t Tool) Install(ctx context.Context, log io.Writer) (string, error) {
	folder, err := t.Find(ctx)
	missing, ok := errors.AsType[*MissingError](err)
	if !ok {
		return folder, err
	}
	installer, ok := findInstaller()
	if !ok {
		return "", fmt.Errorf("%s\nInstall it (%s),\nor put micromamba, mamba or conda on PATH to have it installed for you",
			missing.summary(), t.advice)
	}
	prefix, err := t.prefix()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return "", fmt.Errorf("make the cache folder (%s moves it): %w", CacheVariable, err)
	}
	_, _ = fmt.Fprintf(log, "%s\nInstalling %s from conda-forge into %s\n", missing.summary(), t.conda, prefix)
	cmd := exec.CommandContext(ctx, installer, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", t.conda)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("install %s into %s with %s: %w", t.conda, prefix, installer, err)
	}
	folder = filepath.Join(prefix, "bin")
	if err := t.check(ctx, folder); err != nil {
		return "", fmt.Errorf("the %s installed in %s is of no use (%s moves it): %w", t.name, prefix, CacheVariable, err)
	}
	return folder, nil
}

func findInstaller() (string, bool) {
	// Their shell set-up often defines a function and these variables, and
	// leaves the program itself off PATH.
	for _, name := range []string{"micromamba", "mamba", "conda", os.Getenv("MAMBA_EXE"), os.Getenv("CONDA_EXE")} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}
