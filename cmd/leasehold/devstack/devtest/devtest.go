// Package devtest starts real servers for tests. Whatever it starts is stopped
// when the test ends, a server that cannot start fails the test, and so does a
// panic or a data race in any child's log.
package devtest

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test, without ending it, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// Must takes the results of a call. The function that it returns gives the value, and ends the test on an error:
//
//	cluster := devtest.Must(stack.API.GetCluster(ctx, "alpha"))(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Eventually polls check until it succeeds, and ends the test with its last
// error if that takes more than 30 seconds.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	EventuallyWithin(t, 30*time.Second, check)
}

// EventuallyWithin is Eventually with another limit.
func EventuallyWithin(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Host returns a Host that is closed when the test ends.
func Host(t testing.TB) *devstack.Host {
	t.Helper()
	host, err := newHost()
	if Check(t, err); shared != nil {
		host.PostgresTemplate = shared.emptyTemplate
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(logTails(host))
		}
		if err := closeHost(host); err != nil {
			t.Error(err)
		}
	})
	return host
}

// Cluster starts a Valkey deployment of either kind.
func Cluster(t testing.TB, options devstack.ClusterOptions) *devstack.Cluster {
	t.Helper()
	cluster, err := Host(t).StartCluster(t.Context(), options)
	Check(t, err)
	return cluster
}

// PlainValkey starts a server with Valkey's own defaults.
func PlainValkey(t testing.TB) *devstack.Node {
	t.Helper()
	node, err := Host(t).StartPlainValkey(t.Context())
	Check(t, err)
	return node
}

// Certificates creates an authority and a certificate for 127.0.0.1.
func Certificates(t testing.TB) *devstack.Certificates {
	t.Helper()
	certificates, err := Host(t).NewCertificates()
	Check(t, err)
	return certificates
}

func newHost() (*devstack.Host, error) {
	dir, err := newFolder()
	if err != nil {
		return nil, err
	}
	return devstack.NewHost(dir, nil)
}

func closeHost(host *devstack.Host) error {
	errs := []error{host.Close()}
	for _, process := range host.Processes() {
		errs = append(errs, FindCrash(process.LogPath()))
	}
	return errors.Join(append(errs, os.RemoveAll(host.Dir()))...)
}

var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: |.*http: panic serving|=== VALKEY BUG REPORT).*(\n.*){0,80}`)

// FindCrash returns the first panic or data race in a log, as an error.
func FindCrash(logPath string) error {
	text, err := os.ReadFile(logPath)
	if err != nil {
		return err
	}
	if report := crashReport.Find(text); report != nil {
		return fmt.Errorf("%s reports:\n%s", logPath, report)
	}
	return nil
}

func logTails(host *devstack.Host) string {
	var text strings.Builder
	for _, process := range host.Processes() {
		lines := 2
		if name := process.Name(); strings.HasPrefix(name, "gateway") || strings.HasPrefix(name, "tenantd") {
			lines = 20
		}
		fmt.Fprintf(&text, "the log of %s ends:\n%s\n", process.Name(), process.LogTail(lines))
	}
	return text.String()
}
