package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// cores keeps the proxy under test on one CPU, and all else on another.
type cores struct {
	proxy, rest string
	// all is what this process could use before.
	all string
}

// splitCores moves this process, and so every child that it starts from now
// on, off the proxy's CPU.
func splitCores(ctx context.Context) (cores, error) {
	self, err := procfs.Self()
	if err != nil {
		return cores{}, fmt.Errorf("pinning to a CPU needs Linux: %w", err)
	}
	status, err := self.NewStatus()
	if err != nil {
		return cores{}, fmt.Errorf("list the CPUs: %w", err)
	}
	var allowed []string
	for _, cpu := range status.CpusAllowedList {
		allowed = append(allowed, strconv.FormatUint(cpu, 10))
	}
	if len(allowed) < 2 {
		return cores{}, fmt.Errorf("two CPUs are needed, and this process may use %d", len(allowed))
	}
	c := cores{proxy: allowed[0], rest: allowed[1], all: strings.Join(allowed, ",")}
	return c, pinSelf(ctx, c.rest)
}

// rejoin undoes splitCores.
func (c cores) rejoin(ctx context.Context) error { return pinSelf(context.WithoutCancel(ctx), c.all) }

// launcher goes before a proxy's command line. Pinned from its start, the Go
// runtime sizes itself for one CPU.
func (c cores) launcher() []string { return []string{"taskset", "--cpu-list", c.proxy} }

// launcherOnBoth is launcher for a gateway that also has the CPU of the nodes and the load.
func (c cores) launcherOnBoth() []string {
	return []string{"taskset", "--cpu-list", c.proxy + "," + c.rest}
}

func pinSelf(ctx context.Context, cpus string) error {
	output, err := exec.CommandContext(ctx, "taskset", "--all-tasks", "--cpu-list", "--pid", cpus, strconv.Itoa(os.Getpid())).CombinedOutput()
	if err != nil {
		return fmt.Errorf("move to CPU %s with taskset: %w\n%s", cpus, err, output)
	}
	return nil
}

// cpuSeconds returns the user and system time of a process's living threads. The
// scheduler counts it in nanoseconds, where /proc/PID/stat has steps of 10 ms.
func cpuSeconds(pid int) (seconds float64, err error) {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return 0, fmt.Errorf("read CPU time: %w", err)
	}
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		if err != nil {
			return 0, fmt.Errorf("read CPU time: %w", err)
		}
		seconds += float64(stat.RunningNanoseconds) / 1e9
	}
	return seconds, nil
}

// cost is what a process has spent, on all its threads.
type cost struct {
	cpuMicros float64
	// wakeups are the times that a thread slept.
	wakeups float64
}

func costSoFar(pid int) (c cost, err error) {
	seconds, err := cpuSeconds(pid)
	if err != nil {
		return c, err
	}
	threads, err := procfs.AllThreads(pid)
	for _, thread := range threads {
		status, errStatus := thread.NewStatus()
		c.wakeups, err = c.wakeups+float64(status.VoluntaryCtxtSwitches), cmp.Or(err, errStatus)
	}
	c.cpuMicros = seconds * 1e6
	return c, err
}

// since returns the cost of each of the commands that came between two readings.
func (c cost) since(before cost, commands int) cost {
	n := float64(commands)
	return cost{(c.cpuMicros - before.cpuMicros) / n, (c.wakeups - before.wakeups) / n}
}

var modelName = regexp.MustCompile(`(?m)^model name\s*: (.+)`)

// describeMachine gives the hardware that the figures belong to.
func describeMachine() string {
	text := fmt.Sprintf("%s %s/%s, %d CPUs", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo") // not every system names its model
	if match := modelName.FindSubmatch(info); match != nil {
		text += ", " + string(match[1])
	}
	return text
}
