package failures

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestNoReadOfManyKeysPassesADeadNodesKeysOffAsMissing(t *testing.T) {
	p := start(t, devstack.ClusterOptions{})
	tenant := p.tenantLike(api.NewTenant{
		Mode: snapshot.ModeSharded, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient)), PartialReads: new(snapshot.PartialFail), SplitTransactions: new(true)},
	})
	client, tracking := p.signIn(tenant), wire.SignIn(t, p.gateway.Addr, tenant.Credential, 3)
	tracking.Want("+OK", "CLIENT", "TRACKING", "ON")
	var keys []string
	for i := range 30 {
		keys = append(keys, p.keyOn(p.cluster.Primaries()[i%3], strconv.Itoa(i)+"-"))
		client.Want("+OK", "SET", keys[i], "v")
	}
	wantFailure := func(what string, reply wire.Value) {
		t.Helper()
		if text := reply.String(); !strings.HasPrefix(text, "-UNAVAILABLE") && !strings.HasPrefix(text, "-TIMEOUT") {
			t.Errorf("%s: got %s", what, reply)
		}
	}
	readAll := func() {
		t.Helper()
		for _, read := range [][]string{
			append([]string{"MGET"}, keys...), append([]string{"MGET"}, slices.Repeat(keys, 40)...),
			append([]string{"EXISTS"}, keys...), append([]string{"TOUCH"}, keys...), {"DBSIZE"}, {"KEYS", "*"}, {"RANDOMKEY"},
		} {
			wantFailure(read[0], client.Do(read...))
			reply := tracking.Do(read...)
			for reply.Kind == '>' {
				reply = tracking.Next()
			}
			wantFailure("tracked "+read[0], reply)

			client.Want("+OK", "MULTI")
			client.Want("+QUEUED", "GET", keys[0])
			client.Want("+QUEUED", read...)
			wantFailure(read[0]+" in a transaction", client.Want(`*["v" ...`, "EXEC").Items[1])
		}
		page := client.Do("SCAN", "0")
		for page.Kind == '*' && page.Items[0].Text != "0" {
			page = client.Do("SCAN", page.Items[0].Text)
		}
		wantFailure("SCAN", page)
	}

	devtest.Check(t, p.cluster.Primaries()[1].Kill())
	readAll()
	// The other nodes then agree that it has failed, which changes what they say of its slots.
	devtest.Eventually(t, func() error {
		nodes, err := p.cluster.Primaries()[0].Do(t.Context(), "CLUSTER", "NODES").ToString()
		if err == nil && !strings.Contains(nodes, "master,fail ") {
			return errors.New(nodes)
		}
		return err
	})
	readAll()
}
