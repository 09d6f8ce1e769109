package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	// maxReportBytes holds a report in which every list and name is at its limit.
	maxReportBytes = 64 << 20
	reportTimeout  = 10 * time.Second
)

func (s *server) serveReport(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(reportTimeout)) // fails only if the client has gone
	receiveFromGateway(s, w, r, "report", maxReportBytes, func(ctx context.Context, report usage.Report) error {
		ctx, cancel := context.WithTimeout(ctx, reportTimeout)
		defer cancel()
		return s.Service.Gateways.RecordReport(ctx, report)
	})
}

func (s *server) serveChange(w http.ResponseWriter, r *http.Request) {
	const maxChangeBytes = 16 << 10
	receiveFromGateway(s, w, r, "change", maxChangeBytes, s.Service.Tenants.ChangeForTenant)
}

func (s *server) serveHeartbeat(w http.ResponseWriter, r *http.Request) {
	const maxHeartbeatBytes = 1 << 20
	receiveFromGateway(s, w, r, "heartbeat", maxHeartbeatBytes, s.Service.Gateways.RecordHeartbeat)
}

// receiveFromGateway decodes the message that a gateway has posted, and passes it to handle. Errors call it by name.
func receiveFromGateway[Message any](s *server, w http.ResponseWriter, r *http.Request, name string, maxBytes int64, handle func(context.Context, Message) error) {
	if !s.admitGateway(w, r) {
		return
	}
	text, ok := readPost(w, r, name, maxBytes)
	if !ok {
		return
	}
	var message Message
	if err := json.Unmarshal(text, &message); err != nil {
		writeProblem(w, http.StatusBadRequest, fmt.Sprintf("the body is not a %s: %.300v", name, err))
		return
	}
	if err := handle(r.Context(), message); err != nil {
		p := Problem(s.Log, name, err)
		writeProblem(w, p.Status, p.Detail)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// readPost returns a request's body, or else answers the request. A body that is announced as too long is not read at all.
func readPost(w http.ResponseWriter, r *http.Request, name string, maxBytes int64) (text []byte, ok bool) {
	var err error = &http.MaxBytesError{Limit: maxBytes}
	if r.ContentLength <= maxBytes {
		text, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBytes))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeProblem(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("a %s must be at most %d bytes", name, maxBytes))
	} else if err != nil {
		writeProblem(w, http.StatusBadRequest, fmt.Sprintf("the %s did not arrive whole: %v", name, err))
	}
	return text, err == nil
}
