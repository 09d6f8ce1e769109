package main

import (
	"log/slog"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestOnlyAnHTTPAddressThatWasAskedForMustBeFree(t *testing.T) {
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	first, err := listenForMetrics(t.Context(), "", "127.0.0.1:0", log)
	devtest.Check(t, err)
	defer func() { _ = first.Close() }()
	taken := first.Addr().String()

	if second, err := listenForMetrics(t.Context(), "", taken, log); second != nil || err != nil || !strings.Contains(logged.String(), "--http-listen") {
		t.Errorf("with the default address taken, got %v, %v and the log %q", second, err, logged.String())
	}
	if _, err := listenForMetrics(t.Context(), taken, "127.0.0.1:0", log); err == nil || !strings.Contains(err.Error(), "--http-listen") {
		t.Errorf("with the given address taken, got %v", err)
	}
}
