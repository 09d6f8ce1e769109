package client_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/client"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// platform is a stack of one cluster, of which the last test kills a node.
type platform struct{ *devstack.Stack }

func TestAgainstARealStack(t *testing.T) {
	p := platform{devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha"}}})}
	t.Run("a wrong secret does not connect", p.testWrongSecret)
	t.Run("the example runs", p.testExample)
	t.Run("a named hot key is throttled locally", p.testHotKey)
	t.Run("a throttled tenant's reports arrive", p.testThrottled)
	t.Run("the report command checks its fields", p.testReportCommand)
	t.Run("timeouts that the gateway never saw appear in usage", p.testStalledGateway)
	t.Run("a batch tells a miss from a failure", p.testBatch)
}

func (p platform) tenant(t *testing.T, tenant api.NewTenant) api.CreatedTenant {
	t.Helper()
	tenant.Quota.MemoryBytes = new(int64(8 << 20))
	tenant.Policy.TimeoutMS = cmp.Or(tenant.Policy.TimeoutMS, new(int64(20_000)))
	return devtest.Tenant(t, p.Stack, tenant)
}

func (p platform) url(credential api.IssuedCredential) string {
	return "redis://" + credential.Username + ":" + credential.Secret + "@" + p.Gateways[0].Addr
}

func connect(t *testing.T, url string) *client.Client {
	t.Helper()
	c, err := client.New(valkey.MustParseURL(url), client.Options{Timeout: 30 * time.Second, ReportEvery: 50 * time.Millisecond})
	devtest.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

// awaitUsage waits until a tenant's usage has exactly these reports.
func (p platform) awaitUsage(t *testing.T, tenant string, want client.Stats) (u api.Usage) {
	t.Helper()
	devtest.Eventually(t, func() (err error) {
		if u, err = p.API.GetUsage(t.Context(), tenant); err == nil && client.Stats(u.Totals.Client) != want {
			err = fmt.Errorf("usage has %+v, want %+v", u.Totals.Client, want)
		}
		return err
	})
	return u
}

func (p platform) testWrongSecret(t *testing.T) {
	_, err := client.New(valkey.MustParseURL(p.url(api.IssuedCredential{Secret: "wrong"})), client.Options{})
	if err == nil || !strings.Contains(err.Error(), "WRONGPASS") {
		t.Errorf("got %v", err)
	}
}

func (p platform) testExample(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "go", "run", "./example")
	cmd.Env = append(os.Environ(), "LEASEHOLD_URL="+p.url(p.tenant(t, api.NewTenant{}).Credential))
	output, err := cmd.CombinedOutput()
	if want := "stored\nexample:ada is Lovelace\nexample:grace is missing\nvisit 1\n{Requests:7 "; err != nil || !strings.HasPrefix(string(output), want) {
		t.Errorf("%v:\n%s", err, output)
	}
}

func (p platform) testHotKey(t *testing.T) {
	tenant := p.tenant(t, api.NewTenant{})
	c := connect(t, p.url(tenant.Credential))
	for _, key := range []string{"a \"quoted\"\r\n\xff key", strings.Repeat("é", 127) + "-é and more"} {
		devtest.LimitKey(t, p.API, tenant.Name, key, 0)
		before := c.Stats().Shed
		devtest.Eventually(t, func() error {
			items := c.GetMany(t.Context(), key, key+"2")
			if wantError(t, items[1].Err, nil); c.Stats().Shed == before {
				return fmt.Errorf("nothing is shed, and the key gets %w", items[0].Err)
			}
			wantError(t, items[0].Err, client.ErrThrottled)
			return nil
		})
	}
	u := p.awaitUsage(t, tenant.Name, c.Stats())
	devtest.Equal(t, "the gateway's refusals", u.Totals.Refusals["hot_key"], c.Stats().Errors)
}

func (p platform) testThrottled(t *testing.T) {
	tenant := p.tenant(t, api.NewTenant{})
	reader, err := p.API.CreateCredential(t.Context(), tenant.Name, api.NewCredential{ReadOnly: true})
	devtest.Check(t, err)
	c := connect(t, p.url(reader))
	_, err = p.API.UpdateTenant(t.Context(), tenant.Name, api.TenantPatch{Quota: api.QuotaPatch{OpsPerSecond: new(int64(1))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(200))}})
	devtest.Check(t, err)
	// One of these leaves the tenant in debt for the rest of the test.
	devtest.Eventually(t, func() error {
		if err := do(t, c, "MGET"+strings.Repeat(" k", 500)); !errors.Is(err, client.ErrThrottled) {
			return errors.Join(errors.New("not yet throttled"), err)
		}
		return nil
	})
	if u := p.awaitUsage(t, tenant.Name, c.Stats()); u.Totals.Client.Errors == 0 || u.Totals.Client.Retries == 0 || u.Totals.Refusals["ops_quota"] == 0 {
		t.Errorf("the totals are %+v", u.Totals)
	}
}

func (p platform) testReportCommand(t *testing.T) {
	tenant, neighbour := p.tenant(t, api.NewTenant{}), p.tenant(t, api.NewTenant{})
	wire.Dial(t, p.Gateways[0].Addr).Want("-NOAUTH...", "LEASEHOLD", "REPORT", "errors", "1")
	conn := wire.SignIn(t, p.Gateways[0].Addr, tenant.Credential, 2)
	report := func(want, fields string) {
		t.Helper()
		conn.Want(want, strings.Fields("leasehold report "+fields)...)
	}
	for _, value := range []string{"-1", "+1", "1.5", "x", "100000001", "99999999999999999999", "100000000 errors 1"} {
		report("-ERR errors must be an integer from 0 to 100000000", "timeouts 1 errors "+value)
	}
	report("-ERR wrong number of arguments...", "timeouts 1 errors")
	report("+OK", "novel anything Requests 100000000 TIMEOUTS 4 errors 3 retries 2 shed 1")
	conn.Want("+OK", "MULTI")
	report("+QUEUED", "shed 10")
	conn.Want("*[+OK]", "EXEC")

	want := client.Stats{Requests: 100_000_000, Timeouts: 4, Errors: 3, Retries: 2, Shed: 11}
	p.awaitUsage(t, tenant.Name, want)
	p.awaitUsage(t, neighbour.Name, client.Stats{})
	devtest.Equal(t, "the metric", probe.Metric(t, p.Gateways[0], "leasehold_gateway_client_reported_total", probe.Label("tenant", tenant.Name), probe.Label("count", "timeouts")), 4)
	history := devtest.Must(p.API.GetHistory(t.Context(), tenant.Name, api.HistoryRequest{}))(t)
	if !slices.ContainsFunc(history.Items, func(step api.Period) bool { return step.Client.Timeouts == 4 }) {
		t.Errorf("the history is %+v", history)
	}
}

func (p platform) testStalledGateway(t *testing.T) {
	tenant := p.tenant(t, api.NewTenant{})
	c, sent := connect(t, p.url(tenant.Credential)), 0
	devtest.Check(t, p.Gateways[0].Pause())
	// A signal takes a moment to stop a process.
	for c.Stats().Timeouts < 3 && sent < 10_000 {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := c.Do(ctx, build(c, "INCR n")).Error(); err != nil {
			wantError(t, err, context.DeadlineExceeded)
		}
		sent++
		cancel()
	}
	devtest.Check(t, p.Gateways[0].Resume())
	if n, err := c.Do(t.Context(), build(c, "INCRBY n 0")).AsInt64(); err != nil || n > int64(sent) {
		t.Errorf("%d INCRs left %d (error %v)", sent, n, err)
	}
	devtest.Equal(t, "timeouts", p.awaitUsage(t, tenant.Name, c.Stats()).Totals.Client.Timeouts, 3)
}

func (p platform) testBatch(t *testing.T) {
	lost := p.Cluster("alpha").Primaries()[0]
	var checks []func() error
	for _, policy := range []snapshot.PartialReads{snapshot.PartialNil, snapshot.PartialError, snapshot.PartialFail} {
		tenant := p.tenant(t, api.NewTenant{Mode: snapshot.ModeSharded, Policy: api.PolicyPatch{PartialReads: new(policy)}})
		c, located := connect(t, p.url(tenant.Credential)), probe.Locate(t, p.Stack, tenant.Name)
		var keys []string
		var want []client.Item
		for i := range 24 {
			item := client.Item{Key: "k" + strconv.Itoa(i)}
			if i%2 == 0 {
				item.Value, item.Found = item.Key[1:], true
				devtest.Check(t, do(t, c, "SET "+item.Key+" "+item.Value))
			}
			if located.Holder(t, item.Key).Node == lost {
				item = client.Item{Key: item.Key, Err: client.ErrUnavailable}
			}
			keys, want = append(keys, item.Key), append(want, item)
		}
		if !slices.ContainsFunc(want, func(item client.Item) bool { return item.Err != nil }) {
			t.Fatal("the node holds none of the keys")
		}
		checks = append(checks, func() (err error) {
			for i, got := range c.GetMany(t.Context(), keys...) {
				if got.Found != want[i].Found || got.Value != want[i].Value || (got.Err == nil) != (want[i].Err == nil) {
					t.Errorf("policy %s: got %+v, want %+v", policy, got, want[i])
				} else if !errors.Is(got.Err, want[i].Err) { // until the gateway has seen the connection break
					err = got.Err
				}
			}
			return err
		})
	}
	devtest.Check(t, lost.Kill())
	for _, check := range checks {
		devtest.Eventually(t, check)
	}
}

func TestTheClientWorksAgainstAPlainValkey(t *testing.T) {
	node := devtest.PlainValkey(t)
	c := connect(t, "redis://"+node.Addr)
	wantError(t, do(t, c, "SET k v"), nil)
	devtest.Eventually(t, func() error {
		if stats, err := node.Do(t.Context(), "INFO", "errorstats").ToString(); !strings.Contains(stats, "errorstat_ERR") {
			return errors.Join(errors.New("no report has been refused"), err)
		}
		return nil
	})
	devtest.Equal(t, "items", [2]client.Item(c.GetMany(t.Context(), "k", "none")), [2]client.Item{{Key: "k", Value: "v", Found: true}, {Key: "none"}})
	wantError(t, c.Valkey().Do(t.Context(), c.B().Ping().Build()).Error(), nil)
	devtest.Equal(t, "stats", c.Stats(), client.Stats{Requests: 3})
}
