package selfservice

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestARotatedCredentialWorksForTheOverlapAndEndsWithoutTenantd(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}}})
	n := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	rotate := func(id string, overlap int64) api.IssuedCredential {
		return devtest.Must(n.stack.API.RotateCredential(t.Context(), n.Name, id, api.Rotation{OverlapSeconds: &overlap}))(t)
	}
	first := n.signIn(n.Credential.Secret)
	second := rotate(n.Credential.ID, 3600)
	first.Want("+PONG", "PING")
	n.signIn(n.Credential.Secret)
	err := stack.API.Do(t.Context(), http.MethodPost, "/v1/tenants/"+n.Name+"/credentials/"+n.Credential.ID+"/rotate", nil, nil)
	devtest.Check(t, wantText(fmt.Sprint(err), "409", "rotated already"))
	devtest.Check(t, wantText(second.URL, "redis://"+n.Name+":"+second.Secret+"@"+stack.Gateways[0].Addr))

	expiring, began := n.signIn(second.Secret), time.Now()
	third := rotate(second.ID, 4)
	lasting := n.signIn(third.Secret)
	devtest.Check(t, stack.Tenantd.Kill())
	if expiring.WantClosed(); time.Since(began) < 4*time.Second {
		t.Errorf("the overlap lasted only %s", time.Since(began))
	}
	n.refusesSignIn(second.Secret, "WRONGPASS")
	lasting.Want("+PONG", "PING")
	first.Want("+PONG", "PING")
}

func TestLastUseShowsEvenAClientThatCameAndWent(t *testing.T) {
	t.Parallel()
	n := newTenant(t, devtest.SharedStack(t), api.NewTenant{})
	used := devtest.Must(n.stack.API.CreateCredential(t.Context(), n.Name, api.NewCredential{Description: "cron"}))(t)
	devtest.Check(t, n.signIn(used.Secret).Close())
	devtest.Eventually(t, func() error {
		for _, c := range devtest.Must(n.stack.API.ListCredentials(t.Context(), n.Name, api.PageRequest{}))(t).Items {
			if (c.LastUsedAt != nil) != (c.ID == used.ID) {
				return fmt.Errorf("credential %q was last used at %v", c.Description, c.LastUsedAt)
			}
		}
		return nil
	})
}

func TestASuspendedTenantServesNobodyAndKeepsItsKeys(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	n, other := newTenant(t, stack, api.NewTenant{}), newTenant(t, stack, api.NewTenant{})
	c, neighbour := n.signIn(n.Credential.Secret), other.signIn(other.Credential.Secret)
	c.Want("+OK", "SET", "k", "v")
	devtest.Check(t, wantText(devtest.Must(n.stack.API.SuspendTenant(t.Context(), n.Name, api.Suspension{Reason: "unpaid"}))(t).Suspended, "unpaid"))
	c.WantClosed()
	n.refusesSignIn(n.Credential.Secret, "NOPERM an admin has suspended")
	neighbour.Want("+PONG", "PING")
	devtest.Must(n.stack.API.ResumeTenant(t.Context(), n.Name))(t)
	n.signIn(n.Credential.Secret).Want(`"v"`, "GET", "k")
}
