package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// source is where Install gets a tool. None needs root.
type source struct {
	name string
	// installer is empty where the machine has none, and advice then ends the error.
	installer, advice string
	fetch             func(ctx context.Context, installer, prefix string, log io.Writer) error
}

func (t Tool) source() source {
	if t.conda == "" {
		return source{name: t.name + " from Debian's packages", installer: firstOnPath("apt-get"), fetch: t.unpackDebian}
	}
	return source{
		name: t.conda + " from conda-forge",
		// Their shell set-up often defines a function and these variables, and
		// leaves the program itself off PATH.
		installer: firstOnPath("micromamba", "mamba", "conda", os.Getenv("MAMBA_EXE"), os.Getenv("CONDA_EXE")),
		advice:    ",\nor put micromamba, mamba or conda on PATH to have it installed for you",
		fetch:     t.createConda,
	}
}

func (t Tool) createConda(ctx context.Context, installer, prefix string, log io.Writer) error {
	return runIn(ctx, "", log, installer, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", t.conda)
}

// unpackDebian takes packages until it has the programs. Installing them would start a service.
func (t Tool) unpackDebian(ctx context.Context, aptGet, prefix string, log io.Writer) error {
	downloads, err := os.MkdirTemp("", "leasehold-debs-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(downloads) }()
	for _, name := range t.debian {
		file, err := unpackPackage(ctx, aptGet, name, downloads, prefix, log)
		if err != nil {
			return err
		}
		if t.libraries != "" {
			if err := t.addLibraries(ctx, aptGet, file, prefix, log); err != nil {
				return err
			}
		}
		if t.check(ctx, t.installedIn(prefix)) == nil {
			break
		}
	}
	return nil
}

// unpackPackage returns the file that it has downloaded.
func unpackPackage(ctx context.Context, aptGet, name, downloads, prefix string, log io.Writer) (string, error) {
	if err := runIn(ctx, downloads, log, aptGet, "download", "-qq", name); err != nil {
		return "", fmt.Errorf("download %s, which may need `apt-get update` first: %w", name, err)
	}
	files, err := filepath.Glob(filepath.Join(downloads, name+"_*.deb"))
	if err != nil || len(files) != 1 {
		return "", fmt.Errorf("download %s: it left %d files", name, len(files))
	}
	if err := runIn(ctx, "", log, "dpkg-deb", "--extract", files[0], prefix); err != nil {
		return "", fmt.Errorf("unpack %s: %w", name, err)
	}
	return files[0], nil
}

// launcher, in usr/bin, runs the server of the same name with the libraries that were unpacked beside it.
const launcher = `#!/bin/sh
usr=${0%/bin/*}
for folder in "$usr"/lib/*-linux-*; do export LD_LIBRARY_PATH="$folder"; done
exec "$usr/sbin/${0##*/}" "$@"
`

// addLibraries unpacks the libraries of a server's package. It reads their names from
// that, since they differ between releases of Debian.
func (t Tool) addLibraries(ctx context.Context, aptGet, file, prefix string, log io.Writer) error {
	depends, err := exec.CommandContext(ctx, "dpkg-deb", "--field", file, "Depends").Output()
	if err != nil {
		return fmt.Errorf("read the dependencies of %s: %w", file, err)
	}
	for _, name := range regexp.MustCompile(t.libraries).FindAllString(string(depends), -1) {
		if _, err := unpackPackage(ctx, aptGet, name, filepath.Dir(file), prefix, log); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(t.installedIn(prefix), 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(t.installedIn(prefix), t.programs[0]), []byte(launcher), 0o755)
}

func runIn(ctx context.Context, dir string, log io.Writer, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	return cmd.Run()
}

func firstOnPath(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}
