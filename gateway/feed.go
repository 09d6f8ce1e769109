package gateway

import (
	"bytes"
	"cmp"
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
	"example.com/leasehold/internal/snapshot"
)

const (
	// pollTimeout gives up on a tenantd that holds a poll for longer than it should.
	pollTimeout = snapshot.FeedHold + 10*time.Second
	// minPollTime is how long a poll may run before a fenced tenant can cause it to be abandoned.
	minPollTime = time.Second
	// startTimeout is how long a gateway that has a saved snapshot waits for a fresh one from tenantd.
	startTimeout = 2 * time.Second
)

var (
	errNoPool        = errors.New("there is no pool")
	errStaleRegistry = errors.New("its registry lacks writes that this gateway has seen, so it is not followed; run `leasehold doctor`")
)

// feed follows the registry through any one of several tenantds.
type feed struct {
	client              *http.Client
	tenantds            []*url.URL
	token               string
	gateway, name, pool string
	saved               *savedSnapshot
	startTimeout        time.Duration
	// overdue signals that a tenant has been fenced and no snapshot has come, so the polled tenantd may be stuck.
	overdue <-chan struct{}
	metrics *metrics.Gateway
	log     *slog.Logger
}

// follow applies each new snapshot until ctx ends. The last one stays in force while no tenantd answers, or only one
// whose registry has lost writes.
func (f *feed) follow(ctx context.Context, apply func(*snapshot.Snapshot)) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 50*time.Millisecond, time.Second
	kept := cmp.Or(f.saved.load(), &snapshot.Kept{})
	// A saved snapshot may honour what has been revoked since, so each tenantd is tried first.
	untried := 0
	if kept.Version != 0 {
		untried = len(f.tenantds)
	}
	starting, cancel := context.WithTimeout(ctx, f.startTimeout)
	defer cancel()
	// applied stays 0 when a saved snapshot is served, so that tenantd's replaces that one even at the same version.
	var applied int64
	for turn, heard := 0, false; ctx.Err() == nil; {
		tenantd, pollCtx := f.tenantds[turn%len(f.tenantds)], ctx
		if untried > 0 {
			pollCtx = starting
		}
		stopSaving := f.saved.keepTrying(ctx)
		since := applied
		if !heard { // This tenantd may be of a later release than the last, and have more to say of the same version.
			since = 0
		}
		next, err := f.poll(pollCtx, tenantd, since, kept)
		stopSaving()
		if applied == 0 && kept.Version != 0 && errors.Is(err, errNoPool) { // The pool was deleted while the gateway was off.
			kept, untried = &snapshot.Kept{}, 0
			apply(&kept.Snapshot)
			f.saved.remove()
		}
		if next == nil && untried > 0 {
			untried--
			if untried == 0 {
				apply(&kept.Snapshot)
				f.log.Info("serving the saved snapshot", "version", kept.Version, "tenants", len(kept.Tenants))
			}
		}
		if err != nil {
			turn, heard = turn+1, false
			f.metrics.FailedPolls.Inc()
			select {
			case <-ctx.Done():
			case <-time.After(retry.NextBackOff()):
				f.logFailure(tenantd, err)
			}
			continue
		}
		retry.Reset()
		f.metrics.LastPoll.SetToCurrentTime()
		if next != nil {
			kept, applied, untried = next, next.Version, 0
			apply(&kept.Snapshot)
			f.saved.save(kept)
			f.log.Debug("serving a new snapshot", "version", kept.Version, "tenants", len(kept.Tenants))
		}
		if !heard {
			heard = true
			f.log.Info("following tenantd", "tenantd", tenantd.Redacted(), "version", applied, "tenants", len(kept.Tenants))
		}
	}
}

// logFailure logs a failed poll. The log limits the rate of each message, so a stale registry has
// its own: it is found only once, usually just after many polls have failed in an outage.
func (f *feed) logFailure(tenantd *url.URL, err error) {
	if errors.Is(err, errStaleRegistry) {
		f.log.Error("the registry is stale", "tenantd", tenantd.Redacted(), "error", err)
	} else {
		f.log.Warn("cannot get a snapshot", "tenantd", tenantd.Redacted(), "error", err)
	}
}

// poll returns a snapshot of another version than applied, or nil if there is none.
func (f *feed) poll(ctx context.Context, tenantd *url.URL, applied int64, kept *snapshot.Kept) (*snapshot.Kept, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	// This tenantd may have stopped in the middle of a switch. If a fenced tenant is waiting, the next one is tried.
	watchOverdue := time.AfterFunc(minPollTime, func() {
		select {
		case <-f.overdue:
			abandon(errors.New("it has said nothing of a tenant that is fenced"))
		case <-ctx.Done():
		}
	})
	defer watchOverdue.Stop()
	target := tenantd.JoinPath(snapshot.FeedPath)
	target.RawQuery = url.Values{
		snapshot.FeedGatewayParam:  {f.gateway},
		snapshot.FeedNameParam:     {f.name},
		snapshot.FeedAppliedParam:  {strconv.FormatInt(applied, 10)},
		snapshot.FeedSeenParam:     {strconv.FormatInt(kept.Seen(), 10)},
		snapshot.FeedRegistryParam: {kept.History.Registry},
		snapshot.FeedPoolParam:     {f.pool},
		snapshot.FeedChangesParam:  {"true"},
	}.Encode()
	response, err := f.send(ctx, http.MethodGet, target, nil)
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
	case http.StatusConflict:
		return nil, errors.Join(errStaleRegistry, f.witness(ctx, tenantd, kept))
	default:
		return nil, describeAnswer(response)
	}
	next, err := decodeSnapshot(response.Body, kept)
	// During a rolling upgrade, an older tenantd sends no history and does not check the gateway's version against it.
	if err == nil && next.History.Mark == 0 && next.Version < kept.Version {
		return nil, errStaleRegistry
	}
	return next, err
}

// witness sends tenantd the snapshot that this gateway serves, from which a stale registry can be recovered.
func (f *feed) witness(ctx context.Context, tenantd *url.URL, kept *snapshot.Kept) error {
	body, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	target := tenantd.JoinPath(snapshot.WitnessPath)
	target.RawQuery = url.Values{snapshot.FeedPoolParam: {f.pool}}.Encode()
	response, err := f.send(ctx, http.MethodPost, target, body)
	if err != nil {
		return fmt.Errorf("tell tenantd so: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("tell tenantd so: %w", describeAnswer(response))
	}
	return nil
}

func (f *feed) send(ctx context.Context, method string, target *url.URL, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+f.token)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return f.client.Do(request)
}

// post sends a value as JSON. retry says that tenantd was not reached or failed, so that sending it again may help.
func (f *feed) post(ctx context.Context, target *url.URL, value any, timeout time.Duration) (retry bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := json.Marshal(value)
	if err != nil {
		return false, err
	}
	response, err := f.send(ctx, http.MethodPost, target, body)
	if err != nil {
		return true, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusNoContent {
		return response.StatusCode >= http.StatusInternalServerError, fmt.Errorf("the answer was %s", response.Status)
	}
	return false, nil
}

// describeAnswer returns an error with a response's status, and with tenantd's reason if it gave one.
func describeAnswer(response *http.Response) error {
	if detail := problemDetail(response); detail != "" {
		return fmt.Errorf("the answer was %s: %s", response.Status, detail)
	}
	return fmt.Errorf("the answer was %s", response.Status)
}

func problemDetail(response *http.Response) string {
	var problem struct{ Detail string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&problem) // Without one there is no detail.
	return problem.Detail
}

// decodeSnapshot reads a whole snapshot, or changes to an earlier one.
func decodeSnapshot(from io.Reader, earlier *snapshot.Kept) (*snapshot.Kept, error) {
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
	return earlier.After(&snap)
}
