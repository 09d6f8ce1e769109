package devstack

// PortSpan is the number of ports that DevOptions.PortBase sets aside.
const PortSpan = 200

// These keep a layout inside PortSpan.
const (
	maxGateways = 20
	maxReplicas = 5
	// portsPerCluster has room for three primaries with maxReplicas each.
	portsPerCluster = 18
)

// layout fixes the ports of a stack. The zero layout leaves every port 0,
// which stands for any free one.
type layout struct {
	tenantd      tenantdPorts
	postgres     int
	firstGateway gatewayPorts
	firstNode    nodePorts
	// clusterStride is the distance between two clusters' first nodes.
	clusterStride int
}

type tenantdPorts struct{ api, http int }

type gatewayPorts struct{ resp, http int }

// layoutAt returns the layout that starts at base, or the customary ports for 0. For `leasehold dev` that is:
//
//	                       by default      with --port-base N
//	tenantd (metrics)      8080 (9080)     N (N+2)
//	Postgres               15432           N+1
//	gateways (HTTP), from  6380 (9380)     N+10 (N+30)
//	alpha (bus), from      7001 (17001)    N+50 (N+125)
//	beta (bus), from       7101 (17101)    N+68 (N+143)
//	solo-1                 7201            N+86
//	solo-2                 7301            N+104
func layoutAt(base int) layout {
	if base == 0 {
		return layout{
			tenantd: tenantdPorts{8080, 9080}, postgres: 15432, firstGateway: gatewayPorts{6380, 9380},
			firstNode: nodePorts{7001, 17001}, clusterStride: 100,
		}
	}
	return layout{
		tenantd: tenantdPorts{base, base + 2}, postgres: base + 1, firstGateway: gatewayPorts{base + 10, base + 10 + maxGateways},
		firstNode: nodePorts{base + 50, base + 125}, clusterStride: portsPerCluster,
	}
}

func (l layout) fixed() bool { return l != layout{} }

func (l layout) gateway(i int) gatewayPorts {
	if !l.fixed() {
		return gatewayPorts{}
	}
	return gatewayPorts{l.firstGateway.resp + i, l.firstGateway.http + i}
}

// cluster returns the ports of the first node of cluster i.
func (l layout) cluster(i int) nodePorts {
	return nodePorts{l.firstNode.client + i*l.clusterStride, l.firstNode.bus + i*l.clusterStride}
}

// ports lists every port on which such a stack listens.
func (l layout) ports(gateways int, clusters []ClusterOptions) []int {
	ports := []int{l.tenantd.api, l.tenantd.http, l.postgres}
	for i := range gateways {
		ports = append(ports, l.gateway(i).resp, l.gateway(i).http)
	}
	for i, cluster := range clusters {
		for node := range cluster.primaries() * (1 + cluster.Replicas) {
			ports = append(ports, l.cluster(i).client+node)
			if !cluster.standalone() {
				ports = append(ports, l.cluster(i).bus+node)
			}
		}
	}
	return ports
}
