package failures

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func (p platform) savedPath() string {
	p.t.Helper()
	paths, err := filepath.Glob(filepath.Join(p.gateway.StateDir, "snapshot-*.json"))
	if err != nil || len(paths) != 1 {
		p.t.Fatalf("the saved snapshots are %v: %v", paths, err)
	}
	return paths[0]
}

// readSaved returns the saved snapshot, once it is the one being served.
func (p platform) readSaved() (text []byte) {
	p.t.Helper()
	version := fmt.Appendf(nil, `"version":%.0f,`, p.metric("snapshot_version"))
	devtest.Eventually(p.t, func() (err error) {
		if text, err = os.ReadFile(p.savedPath()); err == nil && !bytes.Contains(text, version) {
			err = fmt.Errorf("the saved snapshot lacks %s", version)
		}
		return err
	})
	return text
}

func TestGatewayRestartsFromItsSavedSnapshotWhileTheControlPlaneIsAway(t *testing.T) {
	p := start(t, unwatched(0))
	ctx, tenant := t.Context(), p.tenant(patient)
	revoked, err := p.API.CreateCredential(ctx, tenant.Name, api.NewCredential{})
	devtest.Check(t, err)
	devtest.Check(t, p.API.RevokeCredential(ctx, tenant.Name, revoked.ID))
	p.signIn(tenant).Want("+OK", "SET", "k", "v")
	p.readSaved()
	info, err := os.Stat(p.savedPath())
	if devtest.Check(t, err); info.Mode() != 0o600 {
		t.Errorf("the saved snapshot has mode %s", info.Mode())
	}

	devtest.Check(t, p.Tenantd.Kill())
	devtest.Check(t, p.Postgres.Stop())
	devtest.Check(t, p.gateway.Kill())
	devtest.Check(t, p.gateway.Restart(ctx))
	client := p.signIn(tenant)
	client.Want(`"v"`, "GET", "k")
	client.Want("+OK", "SET", "k", "again")
	wire.Dial(t, p.gateway.Addr).Want("-WRONGPASS...", "AUTH", revoked.Username, revoked.Secret)

	devtest.Check(t, p.Postgres.Restart(ctx))
	devtest.Check(t, p.Tenantd.Restart(ctx))
	later := p.tenant(patient).Credential
	awaitReply(t, wire.Dial(t, p.gateway.Addr), "+OK", "AUTH", later.Username, later.Secret)
	client.Want(`"again"`, "GET", "k")
}

func TestGatewayWithADamagedSnapshotWaitsForTenantdAndReplacesIt(t *testing.T) {
	p := start(t, standalone())
	tenant := p.tenant(patient)
	whole := p.readSaved()
	devtest.Check(t, p.Tenantd.Kill())
	devtest.Check(t, p.gateway.Kill())
	devtest.Check(t, os.WriteFile(p.savedPath(), whole[:len(whole)/2], 0o600))

	ready := make(chan error, 1)
	go func() { ready <- p.gateway.Restart(t.Context()) }()
	devtest.Eventually(t, func() error {
		if tail := p.gateway.LogTail(10); !strings.Contains(tail, "cannot use the saved snapshot") {
			return fmt.Errorf("the log says nothing of the file: %s", tail)
		}
		return nil
	})
	if err := p.gateway.HTTP.Ready(t.Context()); api.Status(err) != http.StatusServiceUnavailable {
		t.Errorf("readiness without a snapshot: %v", err)
	}
	devtest.Check(t, p.Tenantd.Restart(t.Context()))
	devtest.Check(t, <-ready)
	p.signIn(tenant).Want("+OK", "SET", "k", "v")
	devtest.Eventually(t, func() error { return json.Unmarshal(p.readSaved(), new(snapshot.Snapshot)) })
}
