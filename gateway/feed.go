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
	// overduePatience is how long a poll gets in any case.
	overduePatience = time.Second
	// startPatience is how long a gateway that has a saved snapshot waits for tenantd's.
	startPatience = 2 * time.Second
)

var (
	errNoPool   = errors.New("there is no pool")
	errGoneBack = errors.New("its registry lacks writes that this gateway has seen, so it is not followed; run `leasehold doctor`")
)

// feed follows the registry through any one of several tenantds.
type feed struct {
	client              *http.Client
	tenantds            []*url.URL
	token               string
	gateway, name, pool string
	saved               *savedSnapshot
	startPatience       time.Duration
	// overdue says that there must be a newer snapshot than a poll has brought.
	overdue <-chan struct{}
	metrics *metrics.Gateway
	log     *slog.Logger
}

// follow applies each new snapshot until ctx ends. While no tenantd answers, or only one
// whose registry has gone back, the last one stays in force.
func (f *feed) follow(ctx context.Context, apply func(*snapshot.Snapshot)) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 50*time.Millisecond, time.Second
	kept := cmp.Or(f.saved.load(), &snapshot.Kept{})
	// A saved snapshot may honour what has been revoked since, so each tenantd is tried first.
	untried := 0
	if kept.Version != 0 {
		untried = len(f.tenantds)
	}
	starting, cancel := context.WithTimeout(ctx, f.startPatience)
	defer cancel()
	// This is 0 even after a saved snapshot, so that tenantd's replaces it.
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
		if applied == 0 && kept.Version != 0 && errors.Is(err, errNoPool) { // it was deleted meanwhile, and its tenants have gone
			kept, untried = &snapshot.Kept{}, 0
			apply(&kept.Snapshot)
			f.saved.remove()
		}
		if next == nil && untried > 0 {
			if untried--; untried == 0 {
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
	if errors.Is(err, errGoneBack) {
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
		return nil, errors.Join(errGoneBack, f.witness(ctx, tenantd, kept))
	default:
		return nil, describeAnswer(response)
	}
	next, err := decodeSnapshot(response.Body, kept)
	// An older tenantd does not look for the gateway's version in its past.
	if err == nil && next.History.Mark == 0 && next.Version < kept.Version {
		return nil, errGoneBack
	}
	return next, err
}

// witness gives tenantd what the gateway serves, from which its registry can be recovered.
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
	return f.client.Do(request)
}

// describeAnswer describes one by its status, and by tenantd's reason if it gives one.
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
