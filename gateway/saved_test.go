package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/internal/logging"
	"example.com/leasehold/internal/snapshot"
)

// formatOne is a file as gateways have it on disk. It must never be changed to suit the code.
func formatOne(t *testing.T) []byte {
	text, err := os.ReadFile("testdata/snapshot-format-1.json")
	devtest.Check(t, err)
	return text
}

func newGauge() prometheus.Gauge { return prometheus.NewGauge(prometheus.GaugeOpts{Name: "saved"}) }

func loadText(t *testing.T, text []byte) (snap *snapshot.Kept, logged string) {
	var log strings.Builder
	saved := newSavedSnapshot(t.TempDir(), "token", snapshot.DefaultPool, newGauge(), slog.New(slog.NewTextHandler(&log, nil)))
	devtest.Check(t, os.WriteFile(saved.path, text, 0o600))
	snap = saved.load()
	return snap, log.String()
}

// holds reports whether one decoded JSON value has all that another has.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for name := range want {
			if !holds(got[name], want[name]) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		return slices.EqualFunc(got, want, holds)
	}
	return got == want
}

func TestFormatOneOpensWithNothingLost(t *testing.T) {
	text := formatOne(t)
	for name, file := range map[string][]byte{"LF": text, "CRLF": bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))} {
		snap, logged := loadText(t, file)
		if snap == nil {
			t.Fatalf("%s: %s", name, logged)
		}
		again, err := json.Marshal(snap)
		var got, want any
		devtest.Check(t, errors.Join(err, json.Unmarshal(again, &got), json.Unmarshal(text, &want)))
		if !holds(got, want) {
			t.Errorf("%s: it was read as %s", name, again)
		}
		tenant := snap.Tenants[0]
		if _, err := tenant.Placement.Owners(); err != nil || tenant.Credentials[0].SecretHash != snapshot.HashSecret("secret") {
			t.Errorf("%s: the tenant could not be served: %v", name, err)
		}
	}
}

func TestUnusableSavedSnapshotIsLoggedAndLeftOut(t *testing.T) {
	text := string(formatOne(t))
	for name, c := range map[string]struct{ file, reason string }{
		"empty":      {"", "EOF"},
		"cut short":  {text[:len(text)/2], "EOF"},
		"zeroed":     {strings.Repeat("\x00", len(text)), "invalid character"},
		"wrong type": {strings.Replace(text, `"id": 7`, `"id": "7"`, 1), "cannot unmarshal"},
		"other JSON": {`{"name": "x"}`, "not a snapshot"},
		"newer":      {`{"format": 2, "tenants": {}}`, "upgrade it"},
	} {
		if snap, logged := loadText(t, []byte(c.file)); snap != nil || !strings.Contains(logged, c.reason) {
			t.Errorf("%s: got %v, and the log %q", name, snap, logged)
		}
	}
}

func TestSavedSnapshotIsPrivateAndForOneToken(t *testing.T) {
	snap, _ := loadText(t, formatOne(t))
	dir, log := filepath.Join(t.TempDir(), "new", "folder"), slog.New(slog.DiscardHandler)
	saved := newSavedSnapshot(dir, "token", snapshot.DefaultPool, newGauge(), log)
	saved.save(snap)
	devtest.Check(t, os.Chmod(saved.path, 0o644))
	saved.save(snap)

	info, err := os.Stat(saved.path)
	if devtest.Check(t, err); info.Mode() != 0o600 {
		t.Errorf("the mode is %s", info.Mode())
	}
	if got := saved.load(); !reflect.DeepEqual(got, snap) {
		t.Errorf("got %+v", got)
	}
	if newSavedSnapshot(dir, "another token", snapshot.DefaultPool, newGauge(), log).load() != nil {
		t.Error("another installation's gateway would serve it")
	}
}

func TestSnapshotThatCannotBeSavedIsTriedAgainAndTheOldOneStaysWhileItIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*snapshot.Tenant)
		stays  bool
	}{
		"a new credential": {func(t *snapshot.Tenant) { t.Credentials = append(t.Credentials, snapshot.Credential{ID: "new"}) }, true},
		"a revocation":     {func(t *snapshot.Tenant) { t.Credentials = t.Credentials[1:] }, false},
		"a rotation":       {func(t *snapshot.Tenant) { t.Credentials[0].ExpiresAt = time.Unix(1, 0).UTC() }, false},
		"a raised quota":   {func(t *snapshot.Tenant) { t.Quota.MemoryBytes *= 2 }, false},
		"a switch":         {func(t *snapshot.Tenant) { t.Placement.Epoch++ }, false},
		"a deletion":       {func(t *snapshot.Tenant) { t.ID++ }, false},
	} {
		t.Run(name, func(t *testing.T) {
			old, _ := loadText(t, formatOne(t))
			next, _ := loadText(t, formatOne(t))
			next.Version++
			c.change(&next.Tenants[0])
			dir := t.TempDir()
			open := func() *savedSnapshot {
				return newSavedSnapshot(dir, "token", snapshot.DefaultPool, newGauge(), slog.New(slog.DiscardHandler))
			}
			saved := open()
			saved.save(old)

			// JSON has no such number, so the write fails halfway, as it does on a full disk.
			next.Clusters[0].Headroom = math.NaN()
			saved.save(next)
			next.Clusters[0].Headroom = 1
			if got := open().load(); c.stays && !reflect.DeepEqual(got, old) || !c.stays && got != nil {
				t.Errorf("without space, a restart would serve %+v", got)
			}

			// This tenantd has no news, so only another try can bring the file.
			tenantd := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
			defer tenantd.Close()
			address, err := url.Parse(tenantd.URL)
			devtest.Check(t, err)
			f := feed{client: tenantd.Client(), tenantds: []*url.URL{address}, saved: saved, metrics: metrics.New(prometheus.NewRegistry()), log: saved.log}
			ctx, stop := context.WithCancel(t.Context())
			var following sync.WaitGroup
			defer following.Wait()
			defer stop()
			following.Go(func() { f.follow(ctx, func(*snapshot.Snapshot) {}) })
			devtest.Eventually(t, func() error {
				if !reflect.DeepEqual(open().load(), next) {
					return errors.New("the snapshot is not saved")
				}
				return nil
			})
		})
	}
}

func TestOlderTenantdWhoseRegistryHasGoneBackIsNotFollowed(t *testing.T) {
	tenantd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"format": 1, "version": 5}`)) }))
	defer tenantd.Close()
	address, err := url.Parse(tenantd.URL)
	devtest.Check(t, err)
	f := feed{client: tenantd.Client()}
	for version, want := range map[int64]error{4: nil, 5: nil, 6: errStaleRegistry} {
		if _, err := f.poll(t.Context(), address, 0, &snapshot.Kept{Snapshot: snapshot.Snapshot{Version: version}}); !errors.Is(err, want) {
			t.Errorf("a gateway at version %d got %v", version, err)
		}
	}
}

func TestStaleRegistryIsLoggedAlsoAfterAnOutage(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var polls atomic.Int32
	tenantd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == snapshot.WitnessPath {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		switch polls.Add(1) {
		case 6: // The failures before it have used up their message's allowance.
			w.WriteHeader(http.StatusConflict)
		case 7:
			stop()
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer tenantd.Close()
	address, err := url.Parse(tenantd.URL)
	devtest.Check(t, err)
	var logged strings.Builder
	log := slog.New(logging.Limit(slog.NewTextHandler(&logged, nil)))
	f := feed{
		client: tenantd.Client(), tenantds: []*url.URL{address}, metrics: metrics.New(prometheus.NewRegistry()), log: log,
		saved: newSavedSnapshot(t.TempDir(), "token", snapshot.DefaultPool, newGauge(), log),
	}
	f.follow(ctx, func(*snapshot.Snapshot) {})
	if !strings.Contains(logged.String(), errStaleRegistry.Error()) {
		t.Errorf("the log is:\n%s", logged.String())
	}
}

func TestSavedSnapshotIsNotServedIfATenantdAnswers(t *testing.T) {
	old, _ := loadText(t, formatOne(t))
	saved := newSavedSnapshot(t.TempDir(), "token", snapshot.DefaultPool, newGauge(), slog.New(slog.DiscardHandler))
	saved.save(old)
	f := feed{client: &http.Client{}, saved: saved, metrics: metrics.New(prometheus.NewRegistry()), log: saved.log}
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		tenantd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(snapshot.Snapshot{Format: snapshot.Format, Version: old.Version + 1})
		}))
		defer tenantd.Close()
		address, err := url.Parse(tenantd.URL)
		devtest.Check(t, err)
		f.tenantds = append(f.tenantds, address)
	}
	f.startTimeout = time.Hour
	ctx, stop := context.WithCancel(t.Context())
	f.follow(ctx, func(first *snapshot.Snapshot) {
		if stop(); len(first.Tenants) > 0 {
			t.Error("credentials that were revoked while the gateway was off work for a moment")
		}
	})
}

func TestATenantdThatTakesOverIsAskedForAWholeSnapshot(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var applied []string
	tenantd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch applied = append(applied, r.FormValue(snapshot.FeedAppliedParam)); len(applied) {
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 4:
			stop()
		default:
			_, _ = w.Write([]byte(`{"format": 1, "version": 5}`))
		}
	}))
	address, err := url.Parse(tenantd.URL)
	devtest.Check(t, err)
	saved := newSavedSnapshot(t.TempDir(), "token", snapshot.DefaultPool, newGauge(), slog.New(slog.DiscardHandler))
	f := feed{client: tenantd.Client(), tenantds: []*url.URL{address}, saved: saved, metrics: metrics.New(prometheus.NewRegistry()), log: saved.log}
	f.follow(ctx, func(*snapshot.Snapshot) {})
	tenantd.Close()
	if strings.Join(applied, " ") != "0 5 0 5" {
		t.Errorf("the polls were for what follows %q", applied)
	}
}
