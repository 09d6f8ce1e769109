package devstack_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestDevDescribesItselfOutlivesAChildAndLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), newDevFolder(t)
	dev, manifest := folder.start("--gateways", "2", "--replicas", "1")
	useDemo(t, dev)

	info, err := os.Stat(filepath.Join(folder.dir, "dev.json"))
	devtest.Check(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("dev.json has mode %v", info.Mode())
	}
	devtest.Check(t, execSQL(t, manifest.Postgres.URL, "SELECT 1"))
	_, err = api.Client{URL: manifest.Tenantd.HTTP}.Text(ctx, "/metrics")
	devtest.Check(t, err)
	urls := []string{manifest.API, manifest.Tenantd.HTTP, manifest.Postgres.URL}
	for _, gateway := range manifest.Gateways {
		devtest.Check(t, api.Client{URL: gateway.HTTP}.Ready(ctx))
		urls = append(urls, "//"+gateway.Addr, gateway.HTTP)
	}
	shape := fmt.Sprint(len(manifest.Gateways), " gateways")
	for _, cluster := range manifest.Clusters {
		shape += fmt.Sprintf(", %s %s %d", cluster.Name, cluster.Kind, len(cluster.Nodes))
		devtest.Equal(t, "the nodes' admin, whom the runbook names", cluster.Username, "leasehold")
		for _, node := range cluster.Nodes {
			client, err := engine.Access{User: snapshot.User{Name: cluster.Username, Password: cluster.Password}}.Dial(node.Addr)
			devtest.Check(t, err)
			config, err := client.Do(ctx, client.B().ConfigGet().Parameter("cluster-port", "maxmemory").Build()).AsStrMap()
			client.Close()
			if err != nil || config["maxmemory"] != "536870912" {
				t.Errorf("%s has settings %v (error %v)", node.Addr, config, err)
			}
			urls = append(urls, "//"+node.Addr)
			if cluster.Kind == "cluster" {
				urls = append(urls, "//127.0.0.1:"+config["cluster-port"])
			}
		}
	}
	if want := "2 gateways, alpha cluster 6, beta cluster 6, solo-1 standalone 1, solo-2 standalone 1"; shape != want {
		t.Errorf("got %s, want %s", shape, want)
	}
	for _, text := range urls {
		address, err := url.Parse(text)
		devtest.Check(t, err)
		if port, _ := strconv.Atoi(address.Port()); address.Hostname() != "127.0.0.1" || port < folder.base || port > folder.base+199 {
			t.Errorf("%s is outside the ports from %d", address.Host, folder.base)
		}
	}

	folder.refuses("another `leasehold dev` is running", "--replicas", "1")

	victim := manifest.Gateways[1].PID
	devtest.Check(t, syscall.Kill(victim, syscall.SIGKILL))
	devtest.Eventually(t, func() error {
		if output := dev.LogTail(1); !strings.Contains(output, fmt.Sprintf("name=gateway-2 pid=%d", victim)) {
			return fmt.Errorf("the death is not reported in %q", output)
		}
		return nil
	})
	useDemo(t, dev)
	for _, pid := range manifest.pids() {
		if ended := gone(pid) == nil; ended != (pid == victim) {
			t.Errorf("after killing %d, process %d has ended: %t", victim, pid, ended)
		}
	}

	devtest.Check(t, dev.Stop())
	if state, err := dev.Wait(ctx); err != nil || !state.Success() || strings.Count(dev.LogTail(50), "died") != 1 {
		t.Errorf("SIGTERM ended it with %v (error %v):\n%s", state, err, dev.LogTail(50))
	}
	for _, pid := range manifest.pids() {
		devtest.Check(t, gone(pid))
	}
	if _, err := os.Stat(filepath.Join(folder.dir, "dev.json")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("dev.json outlives the stack: %v", err)
	}
}

func TestDevKeepsItsRegistryAndAWorkingDemo(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), newDevFolder(t)
	dev, manifest := folder.start()
	secret := useDemo(t, dev)
	admin := api.Client{URL: manifest.API, Token: manifest.AdminToken}
	kept, err := admin.CreateTenant(ctx, api.NewTenant{Name: "kept", Team: "demo", Mode: snapshot.ModeSingle})
	devtest.Check(t, err)
	devtest.Check(t, dev.Stop())

	folder.refuses("was made with --replicas 0 --port-base "+strconv.Itoa(folder.base), "--replicas", "1")

	dev, manifest = folder.start()
	if useDemo(t, dev) != secret {
		t.Error("the demo's secret changed though it still worked")
	}
	client, err := engine.Access{User: devstack.User(kept.Credential)}.Dial(manifest.Gateways[0].Addr)
	devtest.Check(t, err)
	defer client.Close()
	devtest.Check(t, gives(client.Do(ctx, client.B().Set().Key("k").Value("v").Build()), "OK"))

	// The remembered credential now belongs to no tenant.
	_, err = admin.DeleteTenant(ctx, "demo")
	devtest.Check(t, err)
	_, err = admin.CreateTenant(ctx, api.NewTenant{Name: "demo", Team: "demo"})
	devtest.Check(t, err)
	devtest.Check(t, dev.Stop())
	dev, _ = folder.start()
	useDemo(t, dev)
}

func TestDevNamesWhatIsWrongWithItsFlags(t *testing.T) {
	t.Parallel()
	folder := newDevFolder(t)
	folder.refuses("--gateways must be", "--gateways=0")
	folder.refuses("--replicas must be", "--replicas=6")
	folder.refuses("--port-base must be", "--port-base=65400")

	listener, err := net.Listen("tcp", devstack.Addr(folder.base+1))
	devtest.Check(t, err)
	defer func() { devtest.Check(t, listener.Close()) }()
	taken := fmt.Sprintf("port %d: address already in use", folder.base+1)
	folder.refuses(taken)
	// A start that failed there has not tied the folder to its flags.
	folder.refuses(taken, "--replicas=1")
}
