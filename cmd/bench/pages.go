package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	listedTenants  = 5000
	listedClusters = 20
	// busyTenants send a command a second, so that lists have present rates to add up.
	busyTenants = 500
)

// pagePaths are the console's pages and the API's lists that grow with the registry.
func pagePaths() []string {
	return []string{
		"/", "/?search=499", "/?team=demo", "/new-tenant", "/teams", "/teams/demo", "/teams/demo/usage", "/teams/demo/usage.csv", "/requests", "/audit", "/audit?team=demo",
		"/tenants/listed-1", "/tenants/listed-1/chart", "/tenants/listed-1/hot-keys", "/tenants/listed-1/commands", "/tenants/listed-1/keys",
		"/tenants/listed-1/credentials", "/tenants/listed-1/settings",
		"/clusters", "/clusters/solo-0", "/gateways", "/migrations", "/new-migration", "/rebalance", "/rebalance?drain=solo-0", "/faults",
		"/v1/health", "/v1/tenants?health=down", "/v1/tenants", "/v1/tenants?limit=1000", "/v1/tenants?team=demo&search=499", "/v1/teams", "/v1/clusters", "/v1/audit?limit=1000", "/v1/teams/demo/usage-report",
	}
}

// pages times the console's pages and the API's lists in a large registry. One team has listedTenants
// tenants on listedClusters clusters, and busyTenants of them send a command a second. An admin fetches
// each of pagePaths once for each round, and the slowest median is the figure.
func pages(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	options := devstack.StackOptions{Binary: s.Binary, GatewayFlags: s.GatewayFlag}
	for i := range listedClusters + 1 { // an empty cluster gives the rebalance plans something to do
		options.Clusters = append(options.Clusters, devstack.ClusterOptions{Name: fmt.Sprint("solo-", i), Kind: snapshot.KindStandalone, MaxMemory: 1 << 30})
	}
	stack, err := host.StartStack(ctx, options)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	clients, err := addListed(ctx, platform{stack})
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d tenants on %d clusters were created in %.0f s; %d send a command a second\n\n", listedTenants, listedClusters, time.Since(began).Seconds(), busyTenants)
	group, ctx := errgroup.WithContext(ctx)
	var slowest float64
	done := make(chan struct{})
	group.Go(func() error { return keepBusy(ctx, clients[:busyTenants], done) })
	group.Go(func() (err error) {
		defer close(done)
		if err := sleep(ctx, 10*time.Second); err != nil {
			return err
		}
		slowest, err = timePages(ctx, stack.API, s.Rounds)
		return err
	})
	err = group.Wait()
	return []verdict{{what: "slowest list or page with 5,000 tenants", value: slowest, limit: 200, unit: " ms"}}, err
}

// addListed has each tenant write a key, so that each has usage.
func addListed(ctx context.Context, p platform) ([]*client, error) {
	places, clients := make([]endpoint, listedTenants), make([]*client, listedTenants)
	each := func(do func(i int) error) error {
		var group errgroup.Group
		group.SetLimit(32)
		for i := range listedTenants {
			group.Go(func() error { return do(i) })
		}
		return group.Wait()
	}
	if err := each(func(i int) (err error) {
		places[i], err = p.addTenant(ctx, api.NewTenant{
			Name: fmt.Sprint("listed-", i), Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}, Clusters: []string{fmt.Sprint("solo-", i%listedClusters)},
		})
		return err
	}); err != nil {
		return nil, err
	}
	return clients, each(func(i int) (err error) {
		if clients[i], err = dial(ctx, places[i]); err == nil {
			_, err = clients[i].do("SET", "key", "value")
		}
		if err == nil && i >= busyTenants {
			err = clients[i].conn.Close() // the gateway has three descriptors of its own for each tenant
		}
		return err
	})
}

func keepBusy(ctx context.Context, clients []*client, done <-chan struct{}) error {
	tick := time.NewTicker(time.Second / time.Duration(len(clients)))
	defer tick.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		select {
		case <-done:
			return nil
		case <-tick.C:
			if _, err := clients[i%len(clients)].do("GET", "key"); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

// timePages returns the largest of the paths' medians, in milliseconds.
func timePages(ctx context.Context, admin api.Client, rounds int) (slowest float64, err error) {
	link, err := admin.CreateLink(ctx, api.NewLink{ExpiresInSeconds: new(int64(60))})
	if err != nil {
		return 0, err
	}
	jar, _ := cookiejar.New(nil) // it fails for no options
	browser := &http.Client{Jar: jar}
	if _, err := fetch(ctx, browser, admin, link.Path); err != nil {
		return 0, err
	}
	// A redirect would be to the sign-in page.
	browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	fmt.Printf("%-36s %9s %9s %9s\n", "", "median ms", "most ms", "KiB")
	for _, path := range pagePaths() {
		var took []float64
		var size int64
		for range rounds {
			began := time.Now()
			if size, err = fetch(ctx, browser, admin, path); err != nil {
				return 0, err
			}
			took = append(took, millis(time.Since(began)))
		}
		fmt.Printf("%-36s %9.1f %9.1f %9d\n", path, median(took), slices.Max(took), size>>10)
		slowest = max(slowest, median(took))
	}
	return slowest, nil
}

func fetch(ctx context.Context, browser *http.Client, admin api.Client, path string) (size int64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, admin.URL+path, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+admin.Token)
	request.Header.Set("Sec-Fetch-Site", "none") // as from an address bar
	answer, err := browser.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s answered %s", path, answer.Status)
	}
	return io.Copy(io.Discard, answer.Body)
}
