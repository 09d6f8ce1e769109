package tools

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

const unprivilegedUser = "nobody"

// User returns the user that must run the tool, or nil where the current one may.
func (t Tool) User() (*syscall.Credential, error) {
	if !t.changesUser() {
		return nil, nil
	}
	account, err := user.Lookup(unprivilegedUser)
	if err != nil {
		return nil, fmt.Errorf("%s does not run as root, and needs another user: %w", t.name, err)
	}
	// macOS gives this user negative numbers.
	uid, errUID := strconv.ParseInt(account.Uid, 10, 64)
	gid, errGID := strconv.ParseInt(account.Gid, 10, 64)
	if err := errors.Join(errUID, errGID); err != nil {
		return nil, fmt.Errorf("read the ids of user %s: %w", unprivilegedUser, err)
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}

func (t Tool) changesUser() bool { return t.refusesRoot && os.Geteuid() == 0 }
