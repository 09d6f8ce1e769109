package differential

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/example"
	"example.com/leasehold/tenantd/api"
)

// identifiers match what differs between two clusters of one node: its IDs, ports, epochs and offset.
var identifiers = regexp.MustCompile(`[0-9a-f]{40}|\b[1-9]\d{4}\b|@\d+\S*|\d+ \d+ \d+ connected|offset" :\d+`)

func TestClusterCommandsDescribeOneNodeAtThePoolsAddress(t *testing.T) {
	cluster := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1})
	inBothModesAndProtocols(t, func(t *testing.T, p *pair, protocol int) {
		tenant := newTenant(t, p.tenant.Mode, api.PolicyPatch{ClusterAPI: new(true)})
		ours := wire.SignIn(t, p.gateway, tenant.Credential, protocol)
		theirs := wire.SignIn(t, cluster.Addrs()[0], api.IssuedCredential{Credential: api.Credential{Username: cluster.Admin.Name}, Secret: cluster.Admin.Password}, protocol)
		for _, spec := range command.Commands().All() {
			if !describesCluster(spec) {
				continue
			}
			request := example.Maker{Prefixes: []string{"{tag}"}}.Request(spec.Name)
			p.connect(t, protocol).gateway.Want("-ERR This instance has cluster support disabled", request...)
			switch got, want := ours.Do(request...), theirs.Do(request...); spec.Name {
			case "cluster|help":
				checkHelp("cluster")(t, p, nil, got)
			case "cluster|info":
				wantWords(t, want.Text, slices.DeleteFunc(strings.Fields(strings.TrimPrefix(got.Text, "txt:")), func(line string) bool { return strings.Contains(line, "epoch") })...)
			case "cluster|keyslot":
				ours.Want(want.String(), request...)
			default:
				if identifiers.ReplaceAllString(got.String(), "") != identifiers.ReplaceAllString(want.String(), "") {
					t.Errorf("%s:\ngateway: %s\nValkey:  %s", spec.Name, got, want)
				}
			}
		}
		wantWords(t, ours.Do("INFO").Text, "cluster_enabled:1", "redis_mode:cluster")
		if nodes, hello := ours.Do("CLUSTER", "NODES").Text, ours.Do("HELLO").String(); !strings.Contains(nodes, p.gateway+"@") || !strings.Contains(hello, `"mode" "cluster"`) {
			t.Errorf("got %s and %s", nodes, hello)
		}
	})
}
