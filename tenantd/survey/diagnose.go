package survey

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
)

const (
	adminAdvice   = "give the user +@all"
	managedAdvice = "a managed service that withholds it can neither host tenants nor be adopted, but `leasehold data import` can copy from it"
	protectedMode = "the server is in protected mode, and takes connections only from its own machine; give its user default a password, or turn that user off"
	// longestCause bounds what is quoted of a server's answer.
	longestCause = 200
	// tlsAlert is the first byte with which a TLS server may refuse plain text.
	tlsAlert = 0x15
)

// diagnose turns the error of a failed visit into its cause and a remedy. refused is the problem to return
// for a wrong password. If err does not show the cause, diagnose connects again, without signing in.
func diagnose(ctx context.Context, err error, access engine.Access, addr string, refused Problem) Problem {
	if unfit, ok := errors.AsType[Problem](err); ok {
		return unfit
	}
	cause := quotable(strings.TrimPrefix(err.Error(), "connect to "+addr+": "), access.User.Password)
	if reply, ok := errors.AsType[*valkey.ValkeyError](err); ok {
		return diagnoseReply(reply, cause, access.User.Password, refused)
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return diagnoseCertificate(invalid)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return addrsProblem("cannot be reached (%s); check that it is running, and has that address", cause)
	}
	return diagnoseProtocol(ctx, access, addr, cause)
}

// quotable returns the part of an error's text that is safe to show.
func quotable(text, password string) string {
	// A server quotes the arguments of a command that it does not know, and may cut the password short.
	text, _, _ = strings.Cut(text, ", with args beginning with")
	if password != "" {
		text = strings.ReplaceAll(text, password, "...")
	}
	return fmt.Sprintf("%.*s", longestCause, text)
}

// diagnoseReply is diagnose for a server that answered with an error.
func diagnoseReply(reply *valkey.ValkeyError, cause, password string, refused Problem) Problem {
	says := func(words string) bool {
		return strings.Contains(strings.ToLower(reply.Error()), strings.ToLower(words))
	}
	switch {
	case says("protected mode"):
		return addrsProblem(protectedMode)
	case says("wrong number of arguments for 'auth'"):
		return addrsProblem("the server has no ACL users, so it is Redis 5 or older; %s", upgradeAdvice)
	case says("WRONGPASS"), says("NOAUTH"):
		if password != strings.TrimSpace(password) {
			refused.Text += "; the password starts or ends with white space, which counts"
		}
		return refused
	case says("NOPERM"):
		return Problem{strings.Replace(refused.Field, "password", "username", 1), cause + "; " + adminAdvice + "; " + managedAdvice}
	case says("unknown command"), says("unknown subcommand"), says("' not found"):
		return addrsProblem("the server has disabled or renamed a command that Leasehold needs (%s); remove its rename-command; %s", cause, managedAdvice)
	}
	return addrsProblem("the server answers with an error (%s); see its log", cause)
}

func diagnoseCertificate(invalid *tls.CertificateVerificationError) Problem {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](invalid); ok {
		return addrsProblem("the server's certificate is signed by an unknown authority; give that authority's certificate to tenantd and the gateways, as --cluster-tls-ca")
	}
	if wrong, ok := errors.AsType[x509.HostnameError](invalid); ok {
		names := wrong.Certificate.DNSNames
		for _, ip := range wrong.Certificate.IPAddresses {
			names = append(names, ip.String())
		}
		return addrsProblem("the server's certificate is for %.*q, not for %s; put such a name in addrs, and have each node announce its own with cluster-announce-hostname or replica-announce-ip",
			longestCause, strings.Join(names, ", "), wrong.Host)
	}
	return addrsProblem("the server's certificate is not valid (%s); renew it", invalid.Err.Error())
}

// diagnoseProtocol is diagnose for a server that took the connection, and gave no usable answer.
func diagnoseProtocol(ctx context.Context, access engine.Access, addr, cause string) Problem {
	other := engine.Access{}
	if access.TLS == nil {
		// This trusts no certificate. A verification error is enough to show that the server speaks TLS.
		other.TLS = func() *tls.Config { return &tls.Config{RootCAs: x509.NewCertPool()} }
	}
	answer, err := ping(ctx, access, addr)
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return diagnoseCertificate(invalid) // The visit ran out of time before it got this far.
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return addrsProblem("the server ends the TLS handshake (%s); with tls-auth-clients, it needs a certificate that it trusts from --cluster-tls-cert", alert.Err.Error())
	}
	if strings.HasPrefix(answer, "-DENIED") {
		return addrsProblem(protectedMode) // The server hung up before the visit could read this reply.
	}
	if isRESP(answer) {
		return addrsProblem("the server answers PING, but the conversation failed (%s); if it is a proxy, give the nodes' own addresses, and otherwise see its log", cause)
	}
	otherAnswer, otherErr := ping(ctx, other, addr)
	_, showsCertificate := errors.AsType[*tls.CertificateVerificationError](otherErr)
	switch {
	case showsCertificate:
		return Problem{"tls", "the server speaks TLS on this port; turn tls on"}
	case isRESP(otherAnswer):
		return Problem{"tls", "the server does not speak TLS on this port; turn tls off, or give its tls-port"}
	case answer != "" || otherAnswer != "" && otherAnswer[0] != tlsAlert:
		return addrsProblem("the server does not speak RESP, and answers PING with %q; check the port", cmp.Or(answer, otherAnswer))
	case errors.Is(err, io.EOF):
		return addrsProblem("the server closes the connection without an answer; check that the port is a node's client port, and see its log")
	}
	return addrsProblem("the server takes connections but does not answer (%s); check that the port is a node's client port, and that the node is not stalled", cause)
}

func isRESP(answer string) bool {
	return strings.HasPrefix(answer, "+PONG") || strings.HasPrefix(answer, "-")
}

// ping returns the start of a server's answer to PING.
func ping(ctx context.Context, access engine.Access, addr string) (string, error) {
	const shown = 16
	conn, err := access.Connect(ctx, addr)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }() // the answer has been read
	if err := conn.SetDeadline(time.Now().Add(Timeout)); err != nil {
		return "", err
	}
	// A server that has hung up fails the write, but what it said first can still be read.
	_, _ = io.WriteString(conn, "*1\r\n$4\r\nPING\r\n")
	answer := make([]byte, shown)
	n, err := conn.Read(answer)
	return string(answer[:n]), err
}
