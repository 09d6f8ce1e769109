package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/snapshot"
)

// change asks tenantd for a change that a tenant's command needs. It is a tenant.ChangeFunc. A silent tenantd must not
// use up the command's time, so the next one is also asked after askNextAfter. Repeating a change does no harm.
func (f *feed) change(ctx context.Context, change snapshot.Change) error {
	const askNextAfter = time.Second
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan error, len(f.tenantds))
	for asked, answered := 0, 0; answered < len(f.tenantds); {
		if asked < len(f.tenantds) {
			tenantd := f.tenantds[asked]
			go func() { answers <- f.askFor(ctx, tenantd, body) }()
			asked++
		}
		select {
		case err = <-answers:
			if _, refused := errors.AsType[*refusal.Error](err); err == nil || refused {
				return err
			}
			answered++
		case <-time.After(askNextAfter):
		}
	}
	return err
}

func (f *feed) askFor(ctx context.Context, tenantd *url.URL, change []byte) error {
	response, err := f.send(ctx, http.MethodPost, tenantd.JoinPath(snapshot.ChangePath), change)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusForbidden:
		return refusal.New(refusal.NoPerm, "%s", problemDetail(response))
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return refusal.New(refusal.Generic, "%s", problemDetail(response))
	}
	return describeAnswer(response)
}
