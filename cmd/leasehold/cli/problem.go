package cli

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/internal/rest"
)

// explain turns a failed request into a message for a person.
func explain(err error, api string) error {
	if refusal, ok := errors.AsType[*rest.Error](err); ok {
		lines := explainRefusal(refusal, api)
		for i, line := range lines {
			lines[i] = printable(line)
		}
		return errors.New(strings.Join(lines, "\n"))
	}
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; a change may have been saved")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of tenantd at %s is from an unknown authority; give that authority's with --api-ca", api)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no answer from tenantd at %s (LEASEHOLD_API): %s", api, printable(failure.Err.Error()))
	}
	return fmt.Errorf("%s; is tenantd at %s (LEASEHOLD_API)?", printable(err.Error()), api)
}

func explainRefusal(refusal *rest.Error, api string) (lines []string) {
	if strings.HasPrefix(refusal.Body, "Client sent an HTTP request to an HTTPS server") { // net/http's words
		return []string{fmt.Sprintf("tenantd at %s uses TLS; start LEASEHOLD_API with https://", api)}
	}
	var problem huma.ErrorModel
	if json.Unmarshal([]byte(refusal.Body), &problem) != nil || problem.Detail == "" {
		return []string{fmt.Sprintf("the answer was %d %s; is tenantd at %s (LEASEHOLD_API)?", refusal.Status, http.StatusText(refusal.Status), api)}
	}
	if refusal.Status == http.StatusUnauthorized && !strings.Contains(problem.Detail, "expired") {
		return []string{fmt.Sprintf("tenantd at %s does not accept the token; check LEASEHOLD_TOKEN", api)}
	}
	headline := problem.Detail
	for _, fault := range problem.Errors {
		if fault == nil {
			continue
		}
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
