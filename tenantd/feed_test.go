package tenantd_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/feed"
)

// follower polls the feed as a gateway does.
type follower struct {
	applied atomic.Pointer[snapshot.Snapshot]
	stop    func()
}

// follow starts a follower that takes the given time to apply each snapshot.
func (d *daemon) follow(slowness time.Duration) *follower {
	ctx, cancel := context.WithCancel(d.t.Context())
	var running sync.WaitGroup
	f := &follower{stop: func() { cancel(); running.Wait() }}
	d.t.Cleanup(f.stop)
	running.Go(func() {
		for version := int64(0); ; {
			s, err := d.poll(ctx, "follower", version)
			if err != nil {
				return
			}
			if version != 0 {
				select {
				case <-time.After(slowness):
				case <-ctx.Done():
					return
				}
			}
			f.applied.Store(&s)
			version = s.Version
		}
	})
	devtest.Eventually(d.t, func() error {
		if f.applied.Load() == nil {
			return fmt.Errorf("no snapshot yet")
		}
		return nil
	})
	d.awaitPolls(1)
	return f
}

func (d *daemon) awaitPolls(count int) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		if !strings.Contains(d.metrics(), fmt.Sprintf("leasehold_tenantd_gateway_polls %d\n", count)) {
			return fmt.Errorf("there are not %d open polls", count)
		}
		return nil
	})
}

func (d *daemon) timeWrite() time.Duration {
	return timed(func() { d.must(http.MethodPatch, "/v1/teams/"+team, raw(`{}`), nil) })
}

func TestWritesAnswerOnceAnotherTenantdsGatewayHasAppliedThem(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	gateway := d.peer().follow(100 * time.Millisecond)
	credentials := func() []snapshot.Credential { return gateway.applied.Load().Tenants[0].Credentials }

	d.prepare(solo(t, devstack.ClusterOptions{}))
	devtest.Equal(t, "clusters", len(gateway.applied.Load().Clusters), 1)
	first, err := d.CreateTenant(t.Context(), single("cart"))
	devtest.Check(t, err)
	devtest.Equal(t, "credentials", len(credentials()), 1)
	second, err := d.CreateCredential(t.Context(), "cart", api.NewCredential{ReadOnly: true})
	devtest.Check(t, err)
	devtest.Equal(t, "credentials", len(credentials()), 2)

	devtest.Check(t, d.RevokeCredential(t.Context(), "cart", first.Credential.ID))
	devtest.Equal(t, "credentials", fmt.Sprint(credentials()),
		fmt.Sprint([]snapshot.Credential{{ID: second.ID, SecretHash: snapshot.HashSecret(second.Secret), ReadOnly: true}}))
	d.refuses(http.MethodDelete, "/v1/tenants/cart/credentials/"+first.Credential.ID, nil, http.StatusNotFound)
	var listed api.Page[api.Credential]
	d.must(http.MethodGet, "/v1/tenants/cart/credentials", nil, &listed)
	if len(listed.Items) != 1 || listed.Items[0].ID != second.ID {
		t.Errorf("listed %+v", listed)
	}

	d.remove("cart", "deleted")
	devtest.Equal(t, "tenants", len(gateway.applied.Load().Tenants), 0)
}

func TestStuckGatewayDelaysOneWriteOnly(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	d.follow(time.Hour)
	if took := d.timeWrite(); took < feed.GatewayWait || took > feed.GatewayWait+time.Second {
		t.Errorf("the first write took %v", took)
	}
	if took := d.timeWrite(); took >= feed.GatewayWait {
		t.Errorf("the second write took %v", took)
	}
}

func TestGatewayThatHangsUpDelaysNoWrite(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	d.follow(0).stop()
	if took := d.timeWrite(); took >= feed.GatewayWait {
		t.Errorf("the write took %v", took)
	}
}

func TestPollWithNoNewsIsHeldAndThenNotModified(t *testing.T) {
	t.Parallel()
	const hold = 300 * time.Millisecond
	d := start(t, tenantd.Config{FeedHold: hold})
	version := d.snapshot().Version
	var err error
	if took := timed(func() { _, err = d.poll(t.Context(), "g", version) }); took < hold {
		t.Errorf("it was held for %v", took)
	}
	devtest.Equal(t, "status", api.Status(err), http.StatusNotModified)
}

func TestStoppingEndsOpenPolls(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	version := d.snapshot().Version
	ended := make(chan error, 1)
	go func() { _, err := d.poll(t.Context(), "g", version); ended <- err }()
	d.awaitPolls(1)
	d.stop()
	devtest.Equal(t, "status", api.Status(<-ended), http.StatusServiceUnavailable)
}
