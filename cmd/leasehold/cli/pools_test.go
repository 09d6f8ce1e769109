package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestTenantIsServedOnlyByItsPoolsAndMovesBetweenThem(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Kind: snapshot.KindStandalone}}})
	sh := shell{t: t, api: stack.API}
	sh.fails("pools create east --url cache.example.com", "redis://HOST:PORT")
	sh.fails("pools create east --url redis://cache.example.com:99999", "from 1 to 65535")
	sh.prints("pools create east --url redis://127.0.0.1:1 --open")
	const create = "tenants create --team demo --mode single --memory 1MiB "
	sh.prints(create+"early", "pools default\n") // east has no gateway yet
	east, err := stack.StartGateway(t.Context(), "--pool", "East")
	devtest.Check(t, err)
	sh.prints("pools update east --url redis://" + east.Addr)
	sh.prints("gateways list", east.Addr+" east current ")

	cart := decode[api.CreatedTenant](sh, create+"cart")
	devtest.Equal(t, "the emptier pool's address", strings.HasSuffix(cart.Credential.URL, "@"+east.Addr), true)
	there, here := wire.Dial(t, east.Addr), wire.Dial(t, stack.Gateways[0].Addr)
	there.Want("+OK", "AUTH", "cart", cart.Credential.Secret)
	there.Want(":1", "INCR", "n")
	here.Want("-WRONGPASS...", "AUTH", "cart", cart.Credential.Secret)
	sh.fails("pools delete east", "still has tenants (1)")

	sh.fails("pools assign cart west", `no pool named "west"`)
	sh.prints("pools assign cart default east", "pools default,east\n")
	here.Want("+OK", "AUTH", "cart", cart.Credential.Secret)
	here.Want(":2", "INCR", "n")
	there.Want(":3", "INCR", "n")
	sh.prints("pools assign cart default")
	there.WantClosed()
	here.Want(":4", "INCR", "n")

	member := sh.as("demo", "member")
	member.fails(create+"choosy --pools east", "only admins")
	sh.prints("pools delete east")
	sh.fails("pools delete default", "cannot be deleted")
	sh.prints("pools update default --no-open")
	member.fails(create+"late", "no pool of gateways is open")
	sh.prints("pools list", " no 1 2 100000 ")
}

func TestGatewayDropsTheSavedSnapshotOfADeletedPool(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Kind: snapshot.KindStandalone}}})
	sh := shell{t: t, api: stack.API}
	sh.prints("pools create east --url redis://127.0.0.1:1")
	east, err := stack.StartGateway(t.Context(), "--pool", "east")
	devtest.Check(t, err)
	cart := decode[api.CreatedTenant](sh, "tenants create cart --team demo --mode single --memory 1MiB --pools east")
	wire.Dial(t, east.Addr).Want("+OK", "AUTH", "cart", cart.Credential.Secret)
	devtest.Check(t, east.Stop())
	sh.prints("pools assign cart default")
	sh.prints("pools delete east")

	devtest.Check(t, east.Restart(t.Context()))
	devtest.Eventually(t, func() error {
		if files, err := os.ReadDir(east.StateDir); err != nil || len(files) > 0 {
			return fmt.Errorf("%v is still saved (%w)", files, err)
		}
		return nil
	})
	wire.Dial(t, east.Addr).Want("-WRONGPASS...", "AUTH", "cart", cart.Credential.Secret)
}
