package api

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
	if !s.admitGateway(w, r) {
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(reportTimeout)) // fails only if the client has gone
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxReportBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeProblem(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("a report must be at most %d bytes", maxReportBytes))
		return
	}
	var report usage.Report
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		writeProblem(w, http.StatusBadRequest, fmt.Sprintf("the body is not a report: %.300v", err))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), reportTimeout)
	defer cancel()
	if err := s.Service.RecordReport(ctx, report); err != nil {
		p := Problem(s.Log, "report", err)
		writeProblem(w, p.Status, p.Detail)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
