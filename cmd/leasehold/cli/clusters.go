package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

type clustersCommand struct {
	connection
	List       listClusters    `cmd:"" help:"List clusters."`
	Show       showCluster     `cmd:"" help:"Show a cluster, its nodes and its warnings."`
	TopTenants listTopTenants  `cmd:"" help:"List the tenants that have taken most of each node's time."`
	Memory     showFleetMemory `cmd:"" help:"Show reserved, used and lent memory, and the quotas that could shrink at no cost."`
	Create     createCluster   `cmd:"" aliases:"register" help:"Check a Valkey deployment and register it."`
	Update     updateCluster   `cmd:"" help:"Change how a cluster is reached, labelled or filled."`
	Recover    recoverCluster  `cmd:"" help:"Recover a restored registry, and list what becomes of one cluster's databases."`
	Delete     deleteCluster   `cmd:"" help:"Forget a cluster that holds no tenant."`
}

type listClusters struct{}

func (listClusters) Run(ctx context.Context, s *session) error {
	header := row{"NAME", "KIND", "NODES-UP", "TENANTS", "USED", "RESERVED", "CAPACITY", "WARNINGS", "HEALTH"}
	all, err := s.clusters(ctx)
	return showList(s, all, err, header, func(c api.Cluster) row {
		return row{
			c.Name, string(c.Kind), fmt.Sprintf("%d/%d", c.NodesUp(), len(c.Nodes)), fmt.Sprintf("%d/%d", c.Tenants, c.MaxTenants),
			bytesText(c.UsedBytes), bytesText(c.ReservedBytes), bytesText(c.CapacityBytes), countText(len(c.Warnings)), string(c.Health.Status),
		}
	})
}

type showCluster struct {
	Name name `arg:"" predictor:"cluster" help:"The cluster."`
}

func (c *showCluster) Run(ctx context.Context, s *session) error {
	cluster, err := s.client.GetCluster(ctx, string(c.Name))
	return show(s, cluster, err, describeCluster)
}

type listTopTenants struct {
	Name    name   `arg:"" predictor:"cluster" help:"The cluster."`
	Node    string `placeholder:"HOST:PORT" help:"List only this node's."`
	Minutes int    `placeholder:"N" help:"How far back to look, up to 15. 5 by default."`
}

func (c *listTopTenants) Run(ctx context.Context, s *session) error {
	top, err := s.client.ListTopTenants(ctx, string(c.Name), api.TopTenantsRequest{Node: c.Node, Minutes: c.Minutes})
	return show(s, top, err, func(top api.TopTenants) []table {
		if len(top.Items) == 0 {
			return []table{sentence("No node time has been reported since " + timeText(top.From) + ".")}
		}
		return []table{tabulate(row{"NODE", "TENANT", "TEAM", "NODE-TIME", "SHARE"}, top.Items, func(t api.TopTenant) row {
			return row{t.Node, t.Tenant, t.Team, millisecondsText(t.NodeTimeMS), percentText(&t.Share)}
		})}
	})
}

type createCluster struct {
	Name         string        `arg:"" help:"A name for the cluster."`
	Kind         snapshot.Kind `required:"" placeholder:"cluster|standalone|external" help:"Whether shared nodes run in cluster mode, or external for a Redis or Valkey to import from."`
	Addrs        []string      `required:"" placeholder:"HOST:PORT" help:"One or more nodes. The rest are discovered. With --sentinel-name, every Sentinel."`
	Username     string        `placeholder:"USER" help:"A user that has +@all on every node. Without one, default."`
	PasswordFile string        `predictor:"file" placeholder:"FILE" help:"File with that user's password, or - for standard input. Only an external cluster can do without."`
	TLS          bool          `help:"Reach the nodes over TLS."`
	Label        []label       `sep:"none" placeholder:"ADDR,zone=Z,rack=R" help:"Where a node runs. Repeat for each node."`
	MaxTenants   *int          `placeholder:"N" help:"The most tenants to place here."`
	sentinelFlags
}

func (c *createCluster) Run(ctx context.Context, s *session) error {
	sentinel, err := c.newSentinel(c.PasswordFile)
	if err != nil {
		return err
	}
	var password string
	if c.PasswordFile != "" {
		if password, err = readPassword(c.PasswordFile); err != nil {
			return err
		}
	} else if c.Kind != snapshot.KindExternal {
		return errors.New("missing flags: --password-file=FILE")
	}
	cluster, err := s.client.RegisterCluster(ctx, api.NewCluster{
		Name: c.Name, Kind: c.Kind, Addrs: c.Addrs, Username: c.Username, Password: password,
		TLS: c.TLS, Sentinel: sentinel, Nodes: nodeLabels(c.Label), MaxTenants: c.MaxTenants,
	})
	return show(s, cluster, err, describeCluster)
}

type updateCluster struct {
	Name         name     `arg:"" predictor:"cluster" help:"The cluster."`
	Addrs        []string `placeholder:"HOST:PORT" help:"One or more nodes of the same deployment, or all its Sentinels."`
	Username     *string  `placeholder:"USER" help:"A user that has +@all on every node."`
	PasswordFile *string  `predictor:"file" placeholder:"FILE" help:"File with that user's password, or - for standard input."`
	TLS          *bool    `negatable:"" help:"Reach the nodes over TLS."`
	Label        []label  `sep:"none" placeholder:"ADDR,zone=Z,rack=R" help:"Where a node runs. Repeat for each node; these replace all labels."`
	MaxTenants   *int     `placeholder:"N" help:"The most tenants to place here. 0 keeps new ones off."`
	sentinelFlags
}

func (c *updateCluster) Run(ctx context.Context, s *session) error {
	sentinel, err := c.sentinelPatch(c.PasswordFile)
	if err != nil {
		return err
	}
	patch := api.ClusterPatch{Addrs: c.Addrs, Username: c.Username, TLS: c.TLS, Sentinel: sentinel, Nodes: nodeLabels(c.Label), MaxTenants: c.MaxTenants}
	if c.PasswordFile != nil {
		password, err := readPassword(*c.PasswordFile)
		if err != nil {
			return err
		}
		patch.Password = &password
	}
	if reflect.ValueOf(patch).IsZero() {
		return errNoChange
	}
	cluster, err := s.client.UpdateCluster(ctx, string(c.Name), patch)
	return show(s, cluster, err, describeCluster)
}

type deleteCluster struct {
	Name name `arg:"" predictor:"cluster" help:"The cluster."`
}

func (c *deleteCluster) Run(ctx context.Context, s *session) error {
	err := s.client.DeleteCluster(ctx, string(c.Name))
	return s.confirm(err, fmt.Sprintf("Deleted cluster %s.", c.Name))
}

// label is the flag ADDR,zone=Z,rack=R.
type label api.NodeLabel

func (l *label) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), ",")
	l.Addr = parts[0]
	for _, part := range parts[1:] {
		if zone, ok := strings.CutPrefix(part, "zone="); ok {
			l.Zone = zone
		} else if rack, ok := strings.CutPrefix(part, "rack="); ok {
			l.Rack = rack
		} else {
			return fmt.Errorf("%q is neither zone=ZONE nor rack=RACK", part)
		}
	}
	return nil
}

func nodeLabels(labels []label) (nodes []api.NodeLabel) {
	for _, l := range labels {
		nodes = append(nodes, api.NodeLabel(l))
	}
	return nodes
}

func describeCluster(c api.Cluster) []table {
	nodes := table{{"NODE", "PRIMARY", "ZONE", "RACK", "USED", "PROBLEM"}}
	for _, n := range c.Nodes {
		nodes = append(nodes, row{n.Addr, yesNo(n.Primary), n.Zone, n.Rack, bytesText(n.UsedBytes), n.Problem})
	}
	tables := []table{{
		{"name", c.Name},
		{"kind", string(c.Kind)},
		{"health", string(c.Health.Status)},
		{"addrs", strings.Join(c.Addrs, ",")},
		{"username", c.Username},
		{"tls", yesNo(c.TLS)},
		{"tenants", countText(c.Tenants)},
		{"max-tenants", countText(c.MaxTenants)},
		{"used", bytesText(c.UsedBytes)},
		{"lent", bytesText(c.LentBytes)},
		{"reserved", bytesText(c.ReservedBytes)},
		{"capacity", bytesText(c.CapacityBytes)},
		{"unclaimed-databases", numbersText(c.Unclaimed)},
		{"created", timeText(c.CreatedAt)},
		{"revision", c.Revision},
	}, nodes}
	if c.Sentinel != nil {
		tables = append(tables, describeSentinel(*c.Sentinel)...)
	}
	if tables = append(tables, describeHealth(c.Health)...); len(c.Warnings) == 0 {
		return tables
	}
	warnings := table{{"WARNINGS"}}
	for _, warning := range c.Warnings {
		warnings = append(warnings, row{warning})
	}
	return append(tables, warnings)
}

// clusters returns every page of the list.
func (s *session) clusters(ctx context.Context) ([]api.Cluster, error) {
	return api.All(func(page api.PageRequest) (api.Page[api.Cluster], error) { return s.client.ListClusters(ctx, page) })
}
