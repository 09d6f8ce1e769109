package engine_test

import (
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

func TestANodeAtAnIPAddressNeedsATrustedCertificateForItOrForARegisteredName(t *testing.T) {
	t.Parallel()
	files, err := devtest.Host(t).NewHostnameCertificates()
	devtest.Check(t, err)
	c := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Hostnames: true, TLS: files})
	addr := "127.0.0.1" + c.Addrs()[0][len("localhost"):]

	dial(t, engine.Access{User: c.Admin, TLS: files.ClientConfig, Hostnames: []string{"other.test", "localhost"}}, addr)
	refused(t, engine.Access{User: c.Admin, TLS: files.ClientConfig}, addr, "IP SANs")
	refused(t, engine.Access{User: c.Admin, TLS: files.ClientConfig, Hostnames: []string{"other.test"}}, addr, "IP SANs")
	refused(t, engine.Access{User: c.Admin, TLS: devtest.Certificates(t).ClientConfig, Hostnames: []string{"localhost"}}, addr, "unknown authority")
}
