package devstack

import (
	"fmt"
	"path/filepath"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// ManifestFile describes a running `leasehold dev` to scripts. It is in the
// stack's folder from when all is ready until the stack stops.
const ManifestFile = "dev.json"

type manifest struct {
	API        string            `json:"api"`
	AdminToken string            `json:"admin_token"`
	Postgres   manifestProcess   `json:"postgres"`
	Tenantd    manifestProcess   `json:"tenantd"`
	Gateways   []manifestProcess `json:"gateways"`
	Clusters   []manifestCluster `json:"clusters"`
}

type manifestProcess struct {
	URL  string `json:"url,omitzero"`
	Addr string `json:"addr,omitzero"`
	HTTP string `json:"http,omitzero"`
	PID  int    `json:"pid"`
}

type manifestCluster struct {
	Name     string            `json:"name"`
	Kind     snapshot.Kind     `json:"kind"`
	Username string            `json:"username"`
	Password string            `json:"password"`
	Nodes    []manifestProcess `json:"nodes"`
}

func (s *Stack) manifest() manifest {
	m := manifest{
		API: s.API.URL, AdminToken: s.API.Token,
		Postgres: manifestProcess{URL: s.Postgres.URL(), PID: s.Postgres.PID()},
		Tenantd:  manifestProcess{HTTP: s.TenantdHTTP.URL, PID: s.Tenantd.PID()},
	}
	for _, gateway := range s.Gateways {
		m.Gateways = append(m.Gateways, manifestProcess{Addr: gateway.Addr, HTTP: gateway.HTTP.URL, PID: gateway.PID()})
	}
	for _, cluster := range s.Clusters {
		entry := manifestCluster{Name: cluster.Name, Kind: cluster.Kind, Username: cluster.Admin.Name, Password: cluster.Admin.Password}
		for _, node := range cluster.Nodes() {
			entry.Nodes = append(entry.Nodes, manifestProcess{Addr: node.Addr, PID: node.PID()})
		}
		m.Clusters = append(m.Clusters, entry)
	}
	return m
}

// greeting tells a person how to connect.
func (s *Stack) greeting(demo api.IssuedCredential, link string) string {
	var gateways []string
	for _, gateway := range s.Gateways {
		gateways = append(gateways, gateway.Addr)
	}
	return fmt.Sprintf(`Leasehold is ready. Ctrl-C stops it.

  Gateway  %[1]s
  API      %[2]s
  Details  %[3]s
  Logs     %[4]s

Open the console. This link works once; "leasehold console" prints another:

  %[11]s

Use the tenant %[5]s:

  %[6]s -u redis://%[7]s:%[8]s@%[9]s

Manage tenants with the CLI or the API:

  export LEASEHOLD_API=%[2]s LEASEHOLD_TOKEN=%[10]s

`, strings.Join(gateways, " "), s.API.URL, filepath.Join(s.host.dir, ManifestFile), filepath.Join(s.host.dir, "logs"),
		Demo, filepath.Join(filepath.Dir(s.Clusters[0].server), "valkey-cli"), demo.Username, demo.Secret, gateways[0], s.API.Token, link)
}
