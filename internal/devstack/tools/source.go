package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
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
		if err := runIn(ctx, downloads, log, aptGet, "download", "-qq", name); err != nil {
			return fmt.Errorf("download %s, which may need `apt-get update` first: %w", name, err)
		}
		files, err := filepath.Glob(filepath.Join(downloads, name+"_*.deb"))
		if err != nil || len(files) != 1 {
			return fmt.Errorf("download %s: it left %d files", name, len(files))
		}
		if err := runIn(ctx, "", log, "dpkg-deb", "--extract", files[0], prefix); err != nil {
			return fmt.Errorf("unpack %s: %w", name, err)
		}
		if t.check(ctx, t.installedIn(prefix)) == nil {
			break
		}
	}
	return nil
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
