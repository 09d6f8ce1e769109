package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"example.com/leasehold/tenantd/api"
)

// explain turns a failed request into a message for a person.
func (s *session) explain(err error) error {
	address := s.client.URL
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		lines := explainRefusal(refusal, address)
		for i, line := range lines {
			lines[i] = printable(line)
		}
		return errors.New(strings.Join(lines, "\n"))
	}
	failure, unanswered := errors.AsType[*url.Error](err)
	if errors.Is(err, context.Canceled) {
		if unanswered && strings.EqualFold(failure.Op, http.MethodGet) {
			return errors.New("interrupted")
		}
		return errors.New("interrupted; a change may have been saved")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of tenantd at %s is from an unknown authority; give that authority's with --api-ca", address)
	}
	if unanswered {
		return fmt.Errorf("no answer from tenantd at %s (LEASEHOLD_API): %s", address, printable(failure.Err.Error()))
	}
	return fmt.Errorf("%s; is tenantd at %s (LEASEHOLD_API)?", printable(err.Error()), address)
}

func explainRefusal(refusal *api.Error, address string) (lines []string) {
	if strings.HasPrefix(refusal.Body, "Client sent an HTTP request to an HTTPS server") { // net/http's words
		return []string{fmt.Sprintf("tenantd at %s uses TLS; start LEASEHOLD_API with https://", address)}
	}
	if refusal.Detail == "" {
		return []string{fmt.Sprintf("the answer was %d %s; is tenantd at %s (LEASEHOLD_API)?", refusal.Status, http.StatusText(refusal.Status), address)}
	}
	if refusal.Status == http.StatusUnauthorized && !strings.Contains(refusal.Detail, "expired") {
		return []string{fmt.Sprintf("tenantd at %s does not accept the token; check LEASEHOLD_TOKEN", address)}
	}
	headline := refusal.Detail
	for _, fault := range refusal.Fields {
		// The detail may go on to repeat the faults.
		headline, _, _ = strings.Cut(headline, fault.Message)
		lines = append(lines, strings.TrimPrefix(fault.Location, "body.")+": "+fault.Message)
	}
	if headline == "" {
		return lines
	}
	return append([]string{strings.TrimSpace(headline)}, lines...)
}

// Tame makes an error fit for a terminal, whatever it quotes. It keeps nil.
func Tame(err error) error {
	if err == nil {
		return nil
	}
	return tamed{err}
}

type tamed struct{ cause error }

func (t tamed) Unwrap() error { return t.cause }

func (t tamed) Error() string { return printableLines(t.cause.Error()) }
