package devstack

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// postgresHome is the folder of one server. Under root the server runs as
// another user, who owns this folder but may be shut out of those above it.
type postgresHome struct {
	folder *os.File
	// user is nil where the server runs as the current user.
	user *syscall.Credential
}

func (h *Host) openPostgresHome(name string) (postgresHome, error) {
	user, err := tools.Postgres().User()
	if err != nil {
		return postgresHome{}, err
	}
	path := filepath.Join(h.dir, name)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return postgresHome{}, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return postgresHome{}, err
	}
	h.hold(folder)
	home := postgresHome{folder: folder, user: user}
	return home, home.handOver(".")
}

func (home postgresHome) path(name string) string { return filepath.Join(home.folder.Name(), name) }

// childPath is path as the server must spell it.
func (home postgresHome) childPath(name string) string {
	if home.user == nil {
		return home.path(name)
	}
	return filepath.Join(inheritedPath(home.folder), name)
}

func (home postgresHome) handOver(name string) error {
	if home.user == nil {
		return nil
	}
	return os.Lchown(home.path(name), int(home.user.Uid), int(home.user.Gid))
}

func (home postgresHome) program(name string, args ...string) Program {
	return Program{
		Name: name, Args: args, Env: []string{"LC_ALL=C"},
		dir: "/", user: home.user, files: []*os.File{home.folder},
	}
}

// copyFrom gives the home a stopped server's data, and returns its password.
func (home postgresHome) copyFrom(template func() (*Postgres, error)) (password string, err error) {
	original, err := template()
	if err != nil {
		return "", err
	}
	if err := os.Mkdir(home.path("data"), 0o700); err != nil {
		return "", err
	}
	if err := os.CopyFS(home.path("data"), os.DirFS(original.home.path("data"))); err != nil {
		return "", err
	}
	return original.config.password, fs.WalkDir(os.DirFS(home.path(".")), "data", func(name string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, home.handOver(name))
	})
}
