package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestClustersAreRegisteredByTheirSentinels(t *testing.T) {
	c := devtest.Cluster(t, devstack.ClusterOptions{Name: "watched", Kind: snapshot.KindStandalone, Sentinel: true})
	file := filepath.Join(t.TempDir(), "password")
	devtest.Check(t, os.WriteFile(file, []byte(c.SentinelAdmin.Password+"\n"), 0o600))
	s := admin(t)
	s.stdin = c.Admin.Password
	create := "clusters create watched --kind standalone --max-tenants 0 --username admin --password-file - --addrs " +
		strings.Join(c.Registration().Addrs, ",") + " --sentinel-username sentinel-admin --sentinel-password-file "

	s.fails(create+"- --sentinel-name watched", "only one of")
	s.fails(create+file+".absent --sentinel-name watched", "--sentinel-password-file: no such file")
	s.fails(create+file, "name under which the Sentinels monitor")
	shown := s.prints(create+file+" --sentinel-name watched", "sentinel-name watched", c.Addrs()[0]+" yes", "SENTINEL PROBLEM")
	devtest.Equal(t, "the password is shown", strings.Contains(shown, c.SentinelAdmin.Password), false)

	devtest.Equal(t, "sentinel", decode[api.Cluster](s, "clusters update watched --sentinel-name= --addrs "+c.Addrs()[0]).Sentinel, nil)
	s.prints("clusters delete watched")
}
