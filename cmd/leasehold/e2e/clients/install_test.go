//go:build clients

package clients

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// runtime is a way to run the programs of one language.
type runtime struct {
	interpreter string
	// flags go before the program's name.
	flags, env []string
}

// python installs an interpreter and the pinned packages from conda-forge.
func python(t *testing.T) runtime {
	t.Helper()
	const pins = "python/packages.txt"
	folder := installOnce(t, "python", pins, func(folder string) *exec.Cmd {
		// Their shell set-up often leaves the program itself off PATH, and sets these variables.
		installer := findProgram(t, "Install micromamba, mamba or conda: the Python clients come from conda-forge.",
			"micromamba", "mamba", "conda", os.Getenv("MAMBA_EXE"), os.Getenv("CONDA_EXE"))
		return exec.CommandContext(t.Context(), installer, "create", "--yes", "--quiet", "--prefix", folder,
			"--override-channels", "--channel", "conda-forge", "--file", pins)
	})
	return runtime{
		interpreter: filepath.Join(folder, "bin", "python"),
		// Only the pinned packages are in reach, and nothing is written to the checkout.
		env: []string{"PYTHONPATH=", "PYTHONNOUSERSITE=1", "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1"},
	}
}

// node installs the pinned packages from npm, for the machine's own Node.js.
func node(t *testing.T) runtime {
	t.Helper()
	const advice = "Install Node.js 20 or later, with npm: the Node clients need both."
	interpreter := findProgram(t, advice, "node")
	folder := installOnce(t, "node", "node/package-lock.json", func(folder string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), findProgram(t, advice, "npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		cmd.Dir = folder
		devtest.Check(t, os.Mkdir(folder, 0o755))
		for _, name := range []string{"package.json", "package-lock.json"} {
			devtest.Check(t, os.WriteFile(filepath.Join(folder, name), must(t, of(os.ReadFile(filepath.Join("node", name)))), 0o644))
		}
		return cmd
	})
	// Only require heeds NODE_PATH, which is why the programs do not use import.
	return runtime{interpreter: interpreter, env: []string{"NODE_PATH=" + filepath.Join(folder, "node_modules")}}
}

// ruby unpacks an interpreter and Sidekiq from Debian's packages.
func ruby(t *testing.T) runtime {
	t.Helper()
	root := debian(t, "ruby")
	return runtime{interpreter: find(t, root, "usr/bin/ruby")[0], env: []string{
		libraryPath(t, root), "RUBYOPT=",
		"RUBYLIB=" + strings.Join(find(t, root, "usr/lib/ruby/vendor_ruby", "usr/lib/ruby/[0-9]*", "usr/lib/*/ruby/[0-9]*"), ":"),
		"GEM_PATH=" + strings.Join(find(t, root, "usr/share/rubygems-integration/*", "usr/lib/ruby/gems/*"), ":"),
	}}
}

// php unpacks an interpreter and the frameworks from Debian's packages. The client is phpredis or predis.
func php(t *testing.T, client string) runtime {
	t.Helper()
	root := debian(t, "php")
	flags := []string{
		"-n", "-d", "display_errors=stderr", "-d", "include_path=" + find(t, root, "usr/share/php")[0],
		"-d", "extension_dir=" + find(t, root, "usr/lib/php/20*")[0],
	}
	extensions := []string{"ctype", "mbstring", "posix", "tokenizer"}
	if client == "phpredis" {
		extensions = append(extensions, "igbinary", "redis")
	}
	for _, name := range extensions {
		flags = append(flags, "-d", "extension="+name)
	}
	return runtime{interpreter: find(t, root, "usr/bin/php[0-9]*")[0], flags: flags, env: []string{libraryPath(t, root), "REDIS_CLIENT=" + client}}
}

// debian returns the folder into which the packages of a language's list are unpacked.
func debian(t *testing.T, language string) string {
	t.Helper()
	list := language + "/packages.txt"
	return installOnce(t, language, list, func(folder string) *exec.Cmd {
		findProgram(t, "Use Debian: the PHP and Ruby clients, and redis_exporter, come from its packages.", "apt-get")
		return exec.CommandContext(t.Context(), "sh", "unpack-debian.sh", list, folder)
	})
}

func libraryPath(t *testing.T, root string) string {
	t.Helper()
	// Debian 12 still keeps some libraries outside usr.
	older := must(t, of(filepath.Glob(filepath.Join(root, "lib", "*-linux-*"))))
	return "LD_LIBRARY_PATH=" + strings.Join(append(find(t, root, "usr/lib/*-linux-*"), older...), ":")
}

// find returns what matches the patterns under root, each of which must match something.
func find(t *testing.T, root string, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		matches := must(t, of(fs.Glob(os.DirFS(root), pattern)))
		if len(matches) == 0 {
			t.Fatalf("%s has no %s", root, pattern)
		}
		for _, match := range matches {
			paths = append(paths, filepath.Join(root, match))
		}
	}
	return paths
}

// installOnce returns a folder in the cache that holds what a file pins. Its
// name follows the file's content, so new pins get a new installation. The
// installer is given a folder that does not exist yet.
func installOnce(t *testing.T, language, pins string, installer func(folder string) *exec.Cmd) string {
	t.Helper()
	sum := sha256.Sum256(must(t, of(os.ReadFile(pins))))
	folder := filepath.Join(cacheFolder(t), fmt.Sprintf("clients-%s-%x", language, sum[:4]))
	// An interrupted installation leaves the folder without this.
	complete := filepath.Join(folder, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return folder
	}
	devtest.Check(t, os.RemoveAll(folder))
	cmd := installer(folder)
	t.Logf("installing %s into %s", pins, folder)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	devtest.Check(t, os.WriteFile(complete, nil, 0o644))
	return folder
}

func cacheFolder(t *testing.T) string {
	t.Helper()
	folder := os.Getenv(tools.CacheVariable)
	if folder == "" {
		folder = filepath.Join(must(t, of(os.UserCacheDir())), "leasehold")
	}
	devtest.Check(t, os.MkdirAll(folder, 0o755))
	return must(t, of(filepath.Abs(folder)))
}

func findProgram(t *testing.T, advice string, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("%s was not found. %s", names[0], advice)
	return ""
}
