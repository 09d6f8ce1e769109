package gateway

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/internal/series"
	"example.com/leasehold/internal/snapshot"
)

const (
	// pollTimeout gives up on a tenantd that holds a poll for longer than it should.
	pollTimeout = snapshot.FeedHold + 10*time.Second
	// overduePatience is how long a poll gets in any case.
	overduePatience = time.Second
)

var errNoPool = errors.New("there is no pool")

// feed follows the registry through any one of several tenantds.
type feed struct {
	client              *http.Client
	tenantds            []*url.URL
	token               string
	gateway, name, pool string
	saved               savedSnapshot
	// overdue says that there must be a newer snapshot than a poll has brought.
	overdue <-chan struct{}
	metrics *metrics.Gateway
	log     *slog.Logger
}

// follow applies each new snapshot until ctx ends. While no tenantd answers, the
// last one stays in force.
func (f *feed) follow(ctx context.Context, apply func(*snapshot.Snapshot)) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 50*time.Millisecond, time.Second
	// This starts empty even after a saved snapshot, so that tenantd's replaces it.
	applied := &snapshot.Snapshot{}
	saved := f.saved.load()
	if saved != nil {
		apply(saved)
		f.metrics.SnapshotSaved.Set(1)
		f.log.Info("serving the saved snapshot", "version", saved.Version, "tenants", len(saved.Tenants))
	}
	for turn, heard := 0, false; ctx.Err() == nil; {
		tenantd := f.tenantds[turn%len(f.tenantds)]
		snap, err := f.poll(ctx, tenantd, applied)
		if saved != nil && errors.Is(err, errNoPool) { // it was deleted meanwhile, and its tenants have gone
			apply(&snapshot.Snapshot{})
			f.saved.remove()
			saved = nil
		}
		if err != nil {
			turn, heard = turn+1, false
			f.metrics.FailedPolls.Inc()
			select {
			case <-ctx.Done():
			case <-time.After(retry.NextBackOff()):
				f.log.Warn("cannot get a snapshot", "tenantd", tenantd.Redacted(), "error", err)
			}
			continue
		}
		retry.Reset()
		f.metrics.LastPoll.SetToCurrentTime()
		if snap != nil {
			apply(snap)
			f.metrics.SnapshotSaved.Set(series.Truth(f.saved.save(snap)))
			applied, saved = snap, nil
			f.log.Debug("serving a new snapshot", "version", snap.Version, "tenants", len(snap.Tenants))
		}
		if !heard {
			heard = true
			f.log.Info("following tenantd", "tenantd", tenantd.Redacted(), "version", applied.Version, "tenants", len(applied.Tenants))
		}
	}
}

// poll returns a snapshot of another version than applied, or nil if there is none.
func (f *feed) poll(ctx context.Context, tenantd *url.URL, applied *snapshot.Snapshot) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	// This tenantd may be the one that stopped in the middle of a switch.
	impatience := time.AfterFunc(overduePatience, func() {
		select {
		case <-f.overdue:
			abandon(errors.New("it has said nothing of a tenant that is fenced"))
		case <-ctx.Done():
		}
	})
	defer impatience.Stop()
	target := tenantd.JoinPath(snapshot.FeedPath)
	target.RawQuery = url.Values{
		snapshot.FeedGatewayParam: {f.gateway},
		snapshot.FeedNameParam:    {f.name},
		snapshot.FeedAppliedParam: {strconv.FormatInt(applied.Version, 10)},
		snapshot.FeedPoolParam:    {f.pool},
		snapshot.FeedChangesParam: {"true"},
	}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+f.token)
	response, err := f.client.Do(request)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return nil, errors.New("tenantd's certificate is from an unknown authority; give that authority's with --tenantd-ca")
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()

	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotModified:
		return nil, nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, errors.New("the token was refused; --gateway-token must be the same as tenantd's")
	case http.StatusBadRequest:
		return nil, fmt.Errorf("the answer was %s; if tenantd uses TLS, --tenantd must start with https://", response.Status)
	case http.StatusUnprocessableEntity:
		return nil, fmt.Errorf("%w named %q; create it, or correct --pool", errNoPool, f.pool)
	default:
		return nil, fmt.Errorf("the answer was %s", response.Status)
	}
	return decodeSnapshot(response.Body, applied)
}

// decodeSnapshot reads a whole snapshot, or changes to an earlier one.
func decodeSnapshot(from io.Reader, earlier *snapshot.Snapshot) (*snapshot.Snapshot, error) {
	var snap snapshot.Update
	err := json.NewDecoder(from).Decode(&snap)
	switch {
	case snap.Format > snapshot.Format:
		return nil, fmt.Errorf("the snapshot is in format %d, and this gateway reads %d; upgrade it", snap.Format, snapshot.Format)
	case err != nil:
		return nil, fmt.Errorf("read the snapshot: %w", err)
	case snap.Format != snapshot.Format:
		return nil, errors.New("it is not a snapshot; --tenantd must be tenantd's URL")
	}
	return snap.After(earlier)
}
