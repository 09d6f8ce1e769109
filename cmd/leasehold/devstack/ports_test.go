package devstack

import (
	"net"
	"slices"
	"testing"
)

func TestAPortIsReservedOnlyIfFreeAndOnlyOnce(t *testing.T) {
	first, second := &Host{}, &Host{}
	t.Cleanup(func() {
		if err := (closers{first, second}).Close(); err != nil {
			t.Error(err)
		}
	})
	port, err := first.ReservePorts(2)
	if err != nil {
		t.Fatal(err)
	}
	if second.reserve(port+1, 1) == nil {
		t.Error("a second Host was given a reserved port")
	}
	listener, err := net.Listen("tcp", Addr(port))
	if err != nil {
		t.Fatalf("a reserved port cannot be listened on: %v", err)
	}
	second.hold(listener)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if second.reserve(port, 1) == nil {
		t.Error("a port in use was reserved")
	}
}

func TestTheLargestStackFitsItsPorts(t *testing.T) {
	for _, base := range []int{0, 30000} {
		ports := layoutAt(base).ports(maxGateways, DefaultClusters(maxReplicas))
		slices.Sort(ports)
		if distinct := slices.Compact(slices.Clone(ports)); len(distinct) != len(ports) {
			t.Errorf("base %d uses a port twice: %v", base, ports)
		}
		if base != 0 && (ports[0] < base || ports[len(ports)-1] >= base+PortSpan) {
			t.Errorf("base %d uses %v", base, ports)
		}
	}
}
