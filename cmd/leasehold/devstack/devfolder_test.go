package devstack_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// devJSON is dev.json as a script reads it.
type devJSON struct {
	API        string `json:"api"`
	AdminToken string `json:"admin_token"`
	Postgres   struct {
		URL string `json:"url"`
		PID int    `json:"pid"`
	} `json:"postgres"`
	Tenantd struct {
		HTTP string `json:"http"`
		PID  int    `json:"pid"`
	} `json:"tenantd"`
	Gateways []struct {
		Addr string `json:"addr"`
		HTTP string `json:"http"`
		PID  int    `json:"pid"`
	} `json:"gateways"`
	Clusters []struct {
		Name     string `json:"name"`
		Kind     string `json:"kind"`
		Username string `json:"username"`
		Password string `json:"password"`
		Nodes    []struct {
			Addr string `json:"addr"`
			PID  int    `json:"pid"`
		} `json:"nodes"`
	} `json:"clusters"`
}

func (d devJSON) pids() []int {
	pids := []int{d.Postgres.PID, d.Tenantd.PID}
	for _, gateway := range d.Gateways {
		pids = append(pids, gateway.PID)
	}
	for _, cluster := range d.Clusters {
		for _, node := range cluster.Nodes {
			pids = append(pids, node.PID)
		}
	}
	return pids
}

// devFolder is a folder and ports in which to run `leasehold dev` again and again.
type devFolder struct {
	t    *testing.T
	host *devstack.Host
	dir  string
	base int
}

func newDevFolder(t *testing.T) devFolder {
	host := devtest.Host(t)
	base, err := host.ReservePorts(devstack.PortSpan)
	devtest.Check(t, err)
	f := devFolder{t: t, host: host, dir: filepath.Join(host.Dir(), "dev"), base: base}
	t.Cleanup(func() {
		logs, err := filepath.Glob(filepath.Join(f.dir, "logs", "*"))
		devtest.Check(t, err)
		for _, log := range logs {
			devtest.Check(t, devtest.FindCrash(log))
		}
	})
	return f
}

func (f devFolder) program(flags ...string) devstack.Program {
	return devstack.Program{
		Name: fmt.Sprintf("dev-%d", len(f.host.Processes())),
		Args: append([]string{devtest.Binary(f.t), "dev", "--dir", f.dir, "--port-base", strconv.Itoa(f.base)}, flags...),
		Env:  []string{"GORACE=atexit_sleep_ms=0"},
	}
}

func (f devFolder) start(flags ...string) (*devstack.Process, devJSON) {
	f.t.Helper()
	var manifest devJSON
	program := f.program(flags...)
	program.Ready = func(context.Context) error {
		text, err := os.ReadFile(filepath.Join(f.dir, "dev.json"))
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &manifest); err != nil {
			return err
		}
		if gone(manifest.Tenantd.PID) == nil {
			return errors.New("dev.json is from an earlier run")
		}
		return nil
	}
	dev, err := f.host.Run(f.t.Context(), program)
	devtest.Check(f.t, err)
	return dev, manifest
}

func (f devFolder) refuses(want string, flags ...string) {
	f.t.Helper()
	dev, err := f.host.Run(f.t.Context(), f.program(flags...))
	devtest.Check(f.t, err)
	devtest.Eventually(f.t, func() error { return gone(dev.PID()) })
	state, err := dev.Wait(f.t.Context())
	devtest.Check(f.t, err)
	if output := dev.LogTail(10); state.Success() || !strings.Contains(output, want) {
		f.t.Errorf("%v: %s with %q, want an error with %q", flags, state, output, want)
	}
}

// gone fails if the process still runs. An orphan that has ended may stay a
// zombie, where the system's first process does not reap.
func gone(pid int) error {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) || strings.Contains(string(stat), ") Z ") {
		return nil
	}
	return fmt.Errorf("process %d is still there", pid)
}

var printedURL = regexp.MustCompile(`redis://(\w+):(\S+)@(\S+)`)

// useDemo writes and reads a key with the URL that dev printed, and returns the secret.
func useDemo(t *testing.T, dev *devstack.Process) string {
	t.Helper()
	match := printedURL.FindStringSubmatch(dev.LogTail(50))
	if match == nil {
		t.Fatalf("no URL in:\n%s", dev.LogTail(50))
	}
	if !strings.Contains(dev.LogTail(50), "/sign-in/link?code=") {
		t.Errorf("no link to the console in:\n%s", dev.LogTail(50))
	}
	client, err := engine.Access{User: snapshot.User{Name: match[1], Password: match[2]}}.Dial(match[3])
	devtest.Check(t, err)
	defer client.Close()
	devtest.Check(t, gives(client.Do(t.Context(), client.B().Set().Key("k").Value("v").Build()), "OK"))
	devtest.Check(t, gives(client.Do(t.Context(), client.B().Get().Key("k").Build()), "v"))
	return match[2]
}
