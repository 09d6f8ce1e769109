package engine

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"slices"

	"github.com/valkey-io/valkey-go"
)

// Hostnames returns the hosts in addrs that are names and not IP addresses, each once.
func Hostnames(addrs []string) (names []string) {
	for _, addr := range addrs {
		if host, _, err := net.SplitHostPort(addr); err == nil && !isIP(host) && !slices.Contains(names, host) {
			names = append(names, host)
		}
	}
	return names
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// ClusterNodes is like the function ClusterNodes, but gives each node the address that chooseAddrs picks.
func (a Access) ClusterNodes(ctx context.Context, client valkey.Client, addr string) ([]Node, error) {
	nodes, err := ClusterNodes(ctx, client, addr)
	return a.chooseAddrs(nodes), err
}

// ParseNodes is like the function ParseNodes, but gives each node the address that chooseAddrs picks.
func (a Access) ParseNodes(text, addr string) ([]Node, error) {
	nodes, err := ParseNodes(text, addr)
	return a.chooseAddrs(nodes), err
}

// chooseAddrs decides each node's address, for tenantd and the gateways alike. It is the hostname
// that the node announces if the cluster was registered by name, and otherwise its IP address.
// A node's cluster-preferred-endpoint-type plays no part, so changing that renames no node.
func (a Access) chooseAddrs(nodes []Node) []Node {
	for i, node := range nodes {
		if len(a.Hostnames) > 0 && node.Alias != "" {
			nodes[i].Addr, nodes[i].Alias = node.Alias, node.Addr
		}
	}
	return nodes
}

// tlsConfig returns the settings for a connection to addr. A node that is known only by its IP
// address may show a certificate for one of the cluster's Hostnames instead of that address.
func (a Access) tlsConfig(addr string) *tls.Config {
	config := a.TLS()
	host, _, _ := net.SplitHostPort(addr) // dialling reports a malformed address
	if len(a.Hostnames) == 0 || !isIP(host) {
		return config
	}
	config = config.Clone()
	// crypto/tls can check only one name, so VerifyConnection makes its checks in its place.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		options := x509.VerifyOptions{DNSName: host, Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if i := slices.IndexFunc(a.Hostnames, func(name string) bool { return leaf.VerifyHostname(name) == nil }); i >= 0 {
			options.DNSName = a.Hostnames[i]
		}
		if _, err := leaf.Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return config
}
