package tools

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// isolatedValkey is looked for only on PATH and in a new cache folder.
func isolatedValkey(t *testing.T, path ...string) Tool {
	t.Setenv("PATH", strings.Join(path, ":"))
	t.Setenv(CacheVariable, t.TempDir())
	t.Setenv("MAMBA_EXE", "")
	t.Setenv("CONDA_EXE", "")
	tool := Valkey()
	tool.usual = nil
	return tool
}

// scripts returns a new folder in which each name runs the same shell script.
func scripts(t *testing.T, script string, names ...string) string {
	t.Helper()
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func valkeyOfVersion(t *testing.T, version string) string {
	return scripts(t, "echo Valkey server v="+version+" sha=0", Valkey().programs...)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestFindTakesTheFirstSuitableCopy(t *testing.T) {
	suitable := valkeyOfVersion(t, "10.0.0")
	tool := isolatedValkey(t, valkeyOfVersion(t, "9.0.4"), suitable, valkeyOfVersion(t, "9.1.0"))
	if folder, err := tool.Find(t.Context()); folder != suitable {
		t.Errorf("got %q and error %v, want %q", folder, err, suitable)
	}
}

func TestFindSaysWhyEachCopyWasPassedOver(t *testing.T) {
	tool := isolatedValkey(t, valkeyOfVersion(t, "8.1.3"),
		scripts(t, "echo v=9.1.0", "valkey-server"), scripts(t, "exit 3", Valkey().programs...))
	_, err := tool.Find(t.Context())
	wantError(t, err, "Valkey 9.1 or later", "it is version 8.1", "no valkey-cli", "exit status 3", "make tools")
}

func TestWithNoInstallerTheErrorSaysWhatToInstall(t *testing.T) {
	_, err := isolatedValkey(t).Install(t.Context(), io.Discard)
	wantError(t, err, "Valkey 9.1 or later", "brew install valkey", "micromamba, mamba or conda")
}

func TestInstallFetchesThePinnedCopyOnce(t *testing.T) {
	installer := scripts(t, `echo "called with $*"
while [ "$1" != --prefix ]; do shift; done
/bin/mkdir "$2" && /bin/cp -R `+valkeyOfVersion(t, "9.1.0")+` "$2/bin"`, "mamba")
	tool := isolatedValkey(t, installer)
	var log strings.Builder
	for range 2 {
		if _, err := tool.Install(t.Context(), &log); err != nil {
			t.Fatal(err)
		}
	}
	if strings.Count(log.String(), "called with") != 1 || !strings.Contains(log.String(), "--override-channels --channel conda-forge valkey-server=9.1.0") {
		t.Errorf("the installer's log is:\n%s", log.String())
	}
}

func TestVersionsAreRead(t *testing.T) {
	for output, want := range map[string]version{
		"postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)":    {15, 18},
		"postgres (PostgreSQL) 19beta1":                           {19, 0},
		"promtool, version 2.34.0 (branch: HEAD)":                 {2, 34},
		`version.BuildInfo{Version:"v4.2.0", GoVersion:"go1.26"}`: {4, 2},
		"Docker Compose version v5.5.1":                           {5, 5},
	} {
		if got, ok := parseVersion(output); !ok || got != want {
			t.Errorf("%q: got %v, want %v", output, got, want)
		}
	}
}

func TestDebianPackagesAreUnpackedUntilTheProgramsAreThere(t *testing.T) {
	aptGet := scripts(t, `echo "fetched $3"; echo "$3" >"$3_1_all.deb"`, "apt-get")
	dpkg := scripts(t, `read -r name <"$2"; /bin/mkdir -p "$3/usr/bin"
/bin/cp `+scripts(t, "echo it, version 2.53.3", "program")+`/program "$3/usr/bin/$name"`, "dpkg-deb")
	isolatedValkey(t, aptGet, dpkg)
	tool := Promtool()
	tool.debian = append(tool.debian, "needless")
	var log strings.Builder
	if _, err := tool.Install(t.Context(), &log); err != nil || !strings.HasSuffix(log.String(), "fetched prometheus\nfetched promtool\n") {
		t.Errorf("got %v, and the log:\n%s", err, log.String())
	}
	if _, err := tool.Find(t.Context()); err != nil {
		t.Error(err)
	}
}
