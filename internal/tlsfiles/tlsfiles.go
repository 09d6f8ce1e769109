// Package tlsfiles builds TLS settings from PEM files that may be replaced
// while the process runs. Every new connection uses what the files hold at
// that moment or, while they are unusable, the last good thing they held.
package tlsfiles

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Server returns the settings for a listener that presents the given pair.
func Server(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	pair, err := watchPair(certFile, keyFile, log)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.current(), nil },
	}, nil
}

// ClusterFlags name the files with which to reach clusters that use TLS.
type ClusterFlags struct {
	ClusterTLSCA   string `name:"cluster-tls-ca" env:"LEASEHOLD_CLUSTER_TLS_CA" placeholder:"FILE" help:"Authorities that sign Valkey nodes' certificates. The default is the system's."`
	ClusterTLSCert string `name:"cluster-tls-cert" env:"LEASEHOLD_CLUSTER_TLS_CERT" placeholder:"FILE" help:"Certificate to present to Valkey nodes that ask for one."`
	ClusterTLSKey  string `name:"cluster-tls-key" env:"LEASEHOLD_CLUSTER_TLS_KEY" placeholder:"FILE" help:"Private key of --cluster-tls-cert."`
}

// Load checks the files and returns a source of settings for new connections
// to nodes. The caller owns each result.
func (f ClusterFlags) Load(log *slog.Logger) (func() *tls.Config, error) {
	if (f.ClusterTLSCert == "") != (f.ClusterTLSKey == "") {
		return nil, errors.New("--cluster-tls-cert and --cluster-tls-key must be given together")
	}
	var (
		roots *watched[x509.CertPool]
		pair  *watched[tls.Certificate]
		err   error
	)
	if f.ClusterTLSCA != "" {
		if roots, err = watch(parseRoots, log, f.ClusterTLSCA); err != nil {
			return nil, err
		}
	}
	if f.ClusterTLSCert != "" {
		if pair, err = watchPair(f.ClusterTLSCert, f.ClusterTLSKey, log); err != nil {
			return nil, err
		}
	}
	return func() *tls.Config {
		config := &tls.Config{MinVersion: tls.VersionTLS12}
		if roots != nil {
			config.RootCAs = roots.current()
		}
		if pair != nil {
			config.Certificates = []tls.Certificate{*pair.current()}
		}
		return config
	}, nil
}

// Transport returns one for HTTP that trusts the authorities in caFile or, if that is empty, the system's.
func Transport(caFile string, log *slog.Logger) (http.RoundTripper, error) {
	if caFile == "" {
		return http.DefaultTransport, nil
	}
	roots, err := watch(parseRoots, log, caFile)
	if err != nil {
		return nil, err
	}
	return &http.Transport{DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 10 * time.Second}, Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots.current()}}
		return dialer.DialContext(ctx, network, addr)
	}}, nil
}

func watchPair(certFile, keyFile string, log *slog.Logger) (*watched[tls.Certificate], error) {
	return watch(func(files [][]byte) (*tls.Certificate, error) {
		if err := checkWhole(files[0]); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(files[0], files[1])
		return &pair, err
	}, log, certFile, keyFile)
}

func parseRoots(files [][]byte) (*x509.CertPool, error) {
	if err := checkWhole(files[0]); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(files[0]) {
		return nil, errors.New("no certificate found")
	}
	return roots, nil
}

// checkWhole refuses a bundle that has a damaged block or ends inside one. The
// standard parsers would skip that block and take the rest of the chain.
func checkWhole(bundle []byte) error {
	blocks := 0
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		// A block that has lost a whole line is still valid base64.
		if extra, err := asn1.Unmarshal(block.Bytes, new(asn1.RawValue)); block.Type == "CERTIFICATE" && (err != nil || len(extra) > 0) {
			return errors.New("a certificate is damaged: it has lost or gained text")
		}
		blocks++
	}
	markers := 0
	for line := range bytes.Lines(bundle) {
		if bytes.HasPrefix(line, []byte("-----BEGIN")) || bytes.HasPrefix(line, []byte("-----END")) {
			markers++
		}
	}
	if markers != 2*blocks {
		return errors.New("a PEM block is damaged or incomplete")
	}
	return nil
}
