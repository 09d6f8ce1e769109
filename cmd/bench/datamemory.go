package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// dataMemory checks that the CLI's memory does not grow with the number of keys. It compares the peak
// resident memory for 100,000 keys and for a million, as the CLI imports them from a server into a
// single tenant, exports them, and imports that file. There is one run.
func dataMemory(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{Kind: snapshot.KindStandalone, MaxMemory: 2 << 30})
	if err != nil {
		return nil, err
	}
	source, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(host.Dir(), "export.rdb")
	steps := []struct{ what, verb, tenant, place string }{
		{"import from a server", "import", "first", "redis://" + source.addr}, {"export", "export", "first", file}, {"import from a file", "import", "second", file},
	}
	peaks := make([][]float64, len(steps))
	for _, keys := range []int{100_000, 1_000_000} {
		if err := store(ctx, source, "key:", keys); err != nil {
			return nil, err
		}
		for _, name := range []string{"first", "second"} {
			if _, err := p.addTenant(ctx, api.NewTenant{Name: name, Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{MemoryBytes: new(int64(512 << 20))}}); err != nil {
				return nil, err
			}
		}
		for i, step := range steps {
			began := time.Now()
			cli := exec.CommandContext(ctx, s.Binary, "data", step.verb, step.tenant, step.place)
			cli.Env = []string{"LEASEHOLD_API=" + p.API.URL, "LEASEHOLD_TOKEN=" + p.API.Token}
			output, peak, err := runForPeak(cli)
			if err != nil || !strings.Contains(output, "ported "+strconv.Itoa(keys)+" keys") {
				return nil, fmt.Errorf("%s: %v: %s", step.what, cli.ProcessState, output)
			}
			peaks[i] = append(peaks[i], mebibytes(peak))
			fmt.Printf("%-22s %8d keys  %5.1f MiB at most  %5.1f s\n", step.what, keys, mebibytes(peak), time.Since(began).Seconds())
		}
		for _, name := range []string{"first", "second"} {
			if _, err := p.API.DeleteTenant(ctx, name); err != nil {
				return nil, err
			}
		}
	}
	var verdicts []verdict
	for i, step := range steps {
		verdicts = append(verdicts, verdict{what: "memory to " + step.what + ", a million keys against 100,000", value: peaks[i][1] / peaks[i][0], limit: 1.1, unit: "×"})
	}
	return verdicts, nil
}

// runForPeak returns a command's output and its highest resident memory. It asks /proc while the
// command runs, since the figure that comes with its exit can be that of the process that started it.
func runForPeak(command *exec.Cmd) (output string, peak int64, err error) {
	var text strings.Builder
	command.Stdout, command.Stderr = &text, &text
	if err := command.Start(); err != nil {
		return "", 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			return text.String(), peak, err
		case <-time.After(10 * time.Millisecond):
		}
		if process, err := procfs.NewProc(command.Process.Pid); err == nil {
			status, _ := process.NewStatus() // It is empty once the process has ended.
			peak = max(peak, int64(status.VmHWM))
		}
	}
}
