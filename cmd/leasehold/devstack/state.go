package devstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"example.com/leasehold/tenantd/api"

	"github.com/google/renameio/v2"
)

const stateFile = "state.json"

// shippedNodeUser is the admin that deploy/valkey gives a node. A new folder's nodes have the same one, so that the
// runbook's steps work on them.
const shippedNodeUser = "leasehold"

// devState is what `leasehold dev` must remember for its registry to stay
// valid: that holds the nodes' addresses and passwords.
type devState struct {
	PortBase int `json:"port_base"`
	Replicas int `json:"replicas"`
	// NodeUser names the nodes' admin. It is empty in an older folder, whose nodes have the default of ClusterOptions.
	NodeUser string               `json:"node_user,omitempty"`
	Secrets  secrets              `json:"secrets"`
	Demo     api.IssuedCredential `json:"demo"`
}

func (s devState) flags() string {
	if s.PortBase == 0 {
		return fmt.Sprintf("--replicas %d and no --port-base", s.Replicas)
	}
	return fmt.Sprintf("--replicas %d --port-base %d", s.Replicas, s.PortBase)
}

// lock keeps any other `leasehold dev` out of the folder until the Host closes.
func (h *Host) lock() error {
	folder, err := os.Open(h.dir)
	if err != nil {
		return err
	}
	h.hold(folder)
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("another `leasehold dev` is running in %s; stop it, or choose another --dir and --port-base", h.dir)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", h.dir, err)
	}
	return nil
}

// loadState returns the folder's state, or a new one if it has none.
func (h *Host) loadState(options DevOptions) (devState, error) {
	path := filepath.Join(h.dir, stateFile)
	var state devState
	err := readJSON(path, &state)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return devState{PortBase: options.PortBase, Replicas: options.Replicas, NodeUser: shippedNodeUser, Secrets: newSecrets()}, nil
	case err != nil:
		return state, fmt.Errorf("%w; delete %s to start afresh", err, h.dir)
	case state.Secrets == secrets{}:
		return state, fmt.Errorf("%s was not written by `leasehold dev`; choose another --dir", path)
	case state.PortBase != options.PortBase || state.Replicas != options.Replicas:
		return state, fmt.Errorf("the registry in %s was made with %s; run with those, choose another --dir, or delete that one",
			h.dir, state.flags())
	}
	return state, nil
}

func (h *Host) saveState(state devState) error {
	return writeJSON(filepath.Join(h.dir, stateFile), state)
}

func readJSON[T any](path string, value *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, value); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// writeJSON replaces a file atomically, and lets only its owner read it.
func writeJSON[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		err = renameio.WriteFile(path, append(text, '\n'), 0o600,
			renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
