package tlsfiles_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/tlsfiles"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	devtest.Check(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	devtest.Check(t, os.WriteFile(path, []byte(text), 0o600))
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	write(t, path, text)
	return path
}

// handshake connects a client to a server, and returns what either objects to.
func handshake(t *testing.T, client, server *tls.Config) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	devtest.Check(t, err)
	defer func() { devtest.Check(t, listener.Close()) }()
	near, err := net.Dial("tcp", listener.Addr().String())
	devtest.Check(t, err)
	far, err := listener.Accept()
	devtest.Check(t, err)
	defer func() { devtest.Check(t, errors.Join(near.Close(), far.Close())) }()
	devtest.Check(t, near.SetDeadline(time.Now().Add(10*time.Second)))

	served := make(chan error, 1)
	go func() { served <- tls.Server(far, server).HandshakeContext(t.Context()) }()
	client.ServerName = "localhost"
	return errors.Join(tls.Client(near, client).HandshakeContext(t.Context()), <-served)
}

func flagsFor(files *devstack.Certificates) tlsfiles.ClusterFlags {
	return tlsfiles.ClusterFlags{ClusterTLSCA: files.CAFile, ClusterTLSCert: files.CertFile, ClusterTLSKey: files.KeyFile}
}

// strictNode is a server that demands a certificate from its own authority.
func strictNode(files *devstack.Certificates) *tls.Config {
	config := files.ClientConfig()
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, config.RootCAs
	return config
}

func TestServerKeepsTheLastGoodPairUntilBothFilesAreReplaced(t *testing.T) {
	old, renewed := devtest.Certificates(t), devtest.Certificates(t)
	var logged bytes.Buffer
	server, err := tlsfiles.Server(old.CertFile, old.KeyFile, slog.New(slog.NewTextHandler(&logged, nil)))
	devtest.Check(t, err)
	presents := func(files *devstack.Certificates, warnings, reloads int) {
		t.Helper()
		for range 2 {
			devtest.Check(t, handshake(t, files.ClientConfig(), server))
		}
		if text := logged.String(); strings.Count(text, "unusable") != warnings || strings.Count(text, "reloaded") != reloads {
			t.Errorf("want %d warnings and %d reloads in:\n%s", warnings, reloads, text)
		}
	}
	presents(old, 0, 0)
	write(t, old.CertFile, read(t, renewed.CertFile))
	presents(old, 1, 0)
	devtest.Check(t, os.Remove(old.KeyFile))
	presents(old, 2, 0)
	write(t, old.KeyFile, read(t, renewed.KeyFile))
	presents(renewed, 2, 1)
}

func TestClusterSettingsFollowTheirFiles(t *testing.T) {
	old, renewed := devtest.Certificates(t), devtest.Certificates(t)
	client, err := flagsFor(old).Load(slog.New(slog.DiscardHandler))
	devtest.Check(t, err)
	devtest.Check(t, handshake(t, client(), strictNode(old)))
	if handshake(t, client(), strictNode(renewed)) == nil {
		t.Error("a stranger's certificate was trusted")
	}

	write(t, old.CAFile, read(t, renewed.CAFile))
	write(t, old.CertFile, read(t, renewed.CertFile))
	write(t, old.KeyFile, read(t, renewed.KeyFile))
	devtest.Check(t, handshake(t, client(), strictNode(renewed)))
	if err := handshake(t, client(), strictNode(old)); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("with the replaced authority: %v", err)
	}
}

func TestWithoutFilesTheSystemsAuthoritiesAreUsed(t *testing.T) {
	client, err := tlsfiles.ClusterFlags{}.Load(slog.Default())
	devtest.Check(t, err)
	if config := client(); config.RootCAs != nil || config.Certificates != nil || config.InsecureSkipVerify || config.MinVersion != tls.VersionTLS12 {
		t.Errorf("got %+v", config)
	}
}

func TestFilesAsEditorsAndToolsLeaveThem(t *testing.T) {
	files, other := devtest.Certificates(t), devtest.Certificates(t)
	for name, edit := range map[string]func(string) string{
		"CRLF":             func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"byte order mark":  func(text string) string { return "\ufeff" + text },
		"no final newline": strings.TrimSpace,
		"comments":         func(text string) string { return "Example Root\n------------\n" + text + "# ----- end -----\n" },
	} {
		t.Run(name, func(t *testing.T) {
			client, err := tlsfiles.ClusterFlags{
				ClusterTLSCA:   file(t, edit(read(t, files.CAFile)+read(t, other.CAFile))),
				ClusterTLSCert: file(t, edit(read(t, files.CertFile))),
				ClusterTLSKey:  file(t, edit(read(t, files.KeyFile))),
			}.Load(slog.Default())
			devtest.Check(t, err)
			devtest.Check(t, handshake(t, client(), strictNode(files)))
		})
	}
}

func TestUnusableFilesAreNamedWithTheCause(t *testing.T) {
	files, other := devtest.Certificates(t), devtest.Certificates(t)
	ca, cert, key := read(t, files.CAFile), read(t, files.CertFile), read(t, files.KeyFile)
	lineLost := strings.Replace(ca, strings.SplitAfter(ca, "\n")[3], "", 1)
	for _, c := range []struct{ ca, cert, key, cause string }{
		{ca: file(t, ca+lineLost), cause: "damaged"},
		{cert: file(t, cert+lineLost), key: files.KeyFile, cause: "damaged"},
		{ca: files.CAFile + ".missing", cause: "no such file"},
		{ca: file(t, ""), cause: "no certificate found"},
		{ca: files.KeyFile, cause: "no certificate found"},
		{ca: file(t, ca+ca[:100]), cause: "incomplete"},
		{ca: file(t, ca[:100]+"\n"+ca), cause: "damaged"},
		{ca: file(t, ca[:100]+"!"+ca[100:]+ca), cause: "damaged"},
		{cert: file(t, cert+ca[:100]), key: files.KeyFile, cause: "incomplete"},
		{cert: files.CertFile, key: other.KeyFile, cause: "does not match"},
		{cert: files.KeyFile, key: files.CertFile, cause: "switched"},
	} {
		_, err := tlsfiles.ClusterFlags{ClusterTLSCA: c.ca, ClusterTLSCert: c.cert, ClusterTLSKey: c.key}.Load(slog.Default())
		if err == nil || !strings.Contains(err.Error(), c.cause) || !strings.Contains(err.Error(), c.ca+c.cert) || strings.Contains(err.Error(), key[30:60]) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	if _, err := (tlsfiles.ClusterFlags{ClusterTLSCert: files.CertFile}).Load(slog.Default()); err == nil || !strings.Contains(err.Error(), "--cluster-tls-key") {
		t.Errorf("a certificate without its key: got %v", err)
	}
}
