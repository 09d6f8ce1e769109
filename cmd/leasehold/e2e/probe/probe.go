// Package probe looks behind the gateway for tests: at its metrics, and at where
// a tenant's keys live.
package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

func get(ctx context.Context, url, token string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	// Compressing a page of metrics costs a gateway more than making it, and tests poll them.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

// Page is a gateway's metrics at one time.
type Page string

// Scrape reads a gateway's metrics.
func Scrape(t testing.TB, gateway *devstack.Gateway) Page {
	t.Helper()
	page, err := get(t.Context(), gateway.HTTP.URL+"/metrics", "")
	devtest.Check(t, err)
	return Page(page)
}

// Metric is Sum on a gateway's metrics as they are now.
func Metric(t testing.TB, gateway *devstack.Gateway, name string, labels ...string) float64 {
	t.Helper()
	return Scrape(t, gateway).Sum(t, name, labels...)
}

// Sum returns the sum of the series of one name that have all the labels, each
// written as name="value". Without any such series it is 0.
func (p Page) Sum(t testing.TB, name string, labels ...string) (sum float64) {
	t.Helper()
	for line := range strings.Lines(string(p)) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		devtest.Check(t, err)
		sum += value
	}
	return sum
}

// Label returns a label in the form that Metric takes.
func Label(name, value string) string { return name + "=" + strconv.Quote(value) }

// Tenant is a tenant's entry in the snapshot, with the stack that serves it.
type Tenant struct {
	snapshot.Tenant
	stack *devstack.Stack
}

// Locate reads a tenant's entry from tenantd.
func Locate(t testing.TB, stack *devstack.Stack, name string) Tenant {
	t.Helper()
	var snap snapshot.Snapshot
	feed := stack.API.URL + snapshot.FeedPath + "?gateway=probe&applied="
	body, err := get(t.Context(), feed+"0", stack.GatewayToken)
	devtest.Check(t, err)
	devtest.Check(t, json.Unmarshal(body, &snap))
	// Hanging up on a poll tells tenantd not to wait for this gateway again.
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _ = get(brief, feed+strconv.FormatInt(snap.Version, 10), stack.GatewayToken)

	i := slices.IndexFunc(snap.Tenants, func(entry snapshot.Tenant) bool { return entry.Name == name })
	if i < 0 {
		t.Fatalf("the snapshot has no tenant %s", name)
	}
	return Tenant{snap.Tenants[i], stack}
}

// Database is a tenant's database on one primary.
type Database struct {
	Node   *devstack.Node
	Number int
}

// Databases returns each of the tenant's databases on every primary, starting with its database 0.
func (p Tenant) Databases() (all []Database) {
	for _, db := range p.Placement.Databases {
		numbers := db.Numbers()
		for _, index := range slices.Sorted(maps.Keys(numbers)) {
			for _, node := range p.stack.Cluster(db.Cluster).Primaries() {
				all = append(all, Database{node, numbers[index]})
			}
		}
	}
	return all
}

// Holder returns the database in which a key of the tenant's database 0 belongs.
func (p Tenant) Holder(t testing.TB, key string) Database {
	t.Helper()
	if p.Mode == snapshot.ModeSingle {
		return p.Databases()[0]
	}
	owners, err := p.Placement.Owners()
	devtest.Check(t, err)
	tag := keyhash.Tag([]byte(key))
	db := p.Placement.Databases[owners[keyhash.Partition(tag)]]
	node, err := p.stack.Cluster(db.Cluster).Owner(t.Context(), keyhash.Slot(tag))
	devtest.Check(t, err)
	return Database{node, db.Number}
}

// Keys returns the number of keys in the database.
func (d Database) Keys(t testing.TB) int {
	t.Helper()
	n, err := d.Node.DoIn(t.Context(), d.Number, "DBSIZE").AsInt64()
	devtest.Check(t, err)
	return int(n)
}
