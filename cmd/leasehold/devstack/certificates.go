package devstack

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates are the PEM files of a new certificate authority, and of a
// certificate that it issued for 127.0.0.1 and localhost.
type Certificates struct {
	CAFile, CertFile, KeyFile string

	roots *x509.CertPool
	pair  tls.Certificate
}

// ClientConfig returns the settings for a client that trusts only this
// authority, and presents the certificate to a server that asks for one.
func (c *Certificates) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: c.roots, Certificates: []tls.Certificate{c.pair}, MinVersion: tls.VersionTLS12}
}

// NewCertificates creates an authority and a certificate in the Host's folder.
func (h *Host) NewCertificates() (*Certificates, error) {
	return h.newCertificates([]net.IP{net.ParseIP(loopback)})
}

// NewHostnameCertificates is NewCertificates for localhost alone, with no IP address.
func (h *Host) NewHostnameCertificates() (*Certificates, error) { return h.newCertificates(nil) }

func (h *Host) newCertificates(ips []net.IP) (*Certificates, error) {
	certificates, err := writeCertificates(filepath.Join(h.dir, h.nextName("tls")), ips)
	if err != nil {
		return nil, fmt.Errorf("create certificates: %w", err)
	}
	return certificates, nil
}

func writeCertificates(dir string, ips []net.IP) (*Certificates, error) {
	authority, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Leasehold local authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	server, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: localhost},
		DNSNames: []string{localhost}, IPAddresses: ips,
		KeyUsage: x509.KeyUsageDigitalSignature,
		// Nodes are each other's clients on the cluster bus.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(server.key)
	if err != nil {
		return nil, err
	}
	c := &Certificates{
		CAFile: filepath.Join(dir, "ca.pem"), CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		roots: x509.NewCertPool(),
		pair:  tls.Certificate{Certificate: [][]byte{server.certificate.Raw}, PrivateKey: server.key},
	}
	c.roots.AddCert(authority.certificate)
	return c, errors.Join(
		os.MkdirAll(dir, 0o700),
		writePEM(c.CAFile, "CERTIFICATE", authority.certificate.Raw),
		writePEM(c.CertFile, "CERTIFICATE", server.certificate.Raw),
		writePEM(c.KeyFile, "PRIVATE KEY", key))
}

type keyPair struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// issue signs template with the issuer's key, or with its own where issuer is nil.
func issue(template *x509.Certificate, issuer *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &keyPair{template, key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &keyPair{certificate, key}, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
