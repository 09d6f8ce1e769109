package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/store"
)

func (s *server) serveFeed(w http.ResponseWriter, r *http.Request) {
	if !s.admitGateway(w, r) {
		return
	}
	query := r.URL.Query()
	gateway := query.Get(snapshot.FeedGatewayParam)
	if !check.ValidGatewayID(gateway) {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedGatewayParam+" must be 1 to 300 printable ASCII characters")
		return
	}
	name := query.Get(snapshot.FeedNameParam)
	if !check.ValidGatewayID(name) {
		name = gateway
	}
	applied, err := strconv.ParseInt(query.Get(snapshot.FeedAppliedParam), 10, 64)
	if err != nil || applied < 0 {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedAppliedParam+" must be the version of a snapshot, or 0")
		return
	}
	poll := store.Poll{Gateway: gateway, Name: name, Pool: cmp.Or(query.Get(snapshot.FeedPoolParam), snapshot.DefaultPool), Applied: applied}
	if !check.ValidGatewayID(poll.Pool) {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedPoolParam+" must be the name of a pool")
		return
	}
	past := feed.GatewayHistory{Registry: query.Get(snapshot.FeedRegistryParam)}
	if past.Seen, err = strconv.ParseInt(cmp.Or(query.Get(snapshot.FeedSeenParam), "0"), 10, 64); err != nil || past.Seen < 0 {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedSeenParam+" must be the mark or the version of a snapshot")
		return
	}
	body, err := s.Feed.Poll(r.Context(), poll, past, query.Get(snapshot.FeedChangesParam) == "true")
	switch _, withheld := errors.AsType[feed.WithheldError](err); {
	case withheld:
		writeProblem(w, http.StatusServiceUnavailable, err.Error())
	case errors.Is(err, feed.ErrWitnessWanted):
		writeProblem(w, http.StatusConflict, err.Error())
	case errors.Is(err, feed.ErrNoPool):
		writeProblem(w, http.StatusUnprocessableEntity, "there is no such pool")
	case err != nil:
		p := Problem(s.Log, "poll", err)
		writeProblem(w, p.Status, p.Detail)
	case body == nil:
		w.WriteHeader(http.StatusNotModified)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // a gateway that misses it polls again
	}
}

// maxWitnessBytes holds the snapshot of a pool with far more tenants than a gateway can serve.
const maxWitnessBytes = 128 << 20

func (s *server) serveWitness(w http.ResponseWriter, r *http.Request) {
	if !s.admitGateway(w, r) {
		return
	}
	pool := r.URL.Query().Get(snapshot.FeedPoolParam)
	if !check.ValidGatewayID(pool) {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedPoolParam+" must be the name of a pool")
		return
	}
	text, ok := readPost(w, r, "snapshot", maxWitnessBytes)
	if !ok {
		return
	}
	var kept snapshot.Kept
	// The decoder's error could quote a password.
	if json.Unmarshal(text, &kept) != nil || kept.Format != snapshot.Format {
		writeProblem(w, http.StatusBadRequest, "the body is not a snapshot")
		return
	}
	switch err := s.Feed.Witness(r.Context(), pool, kept); {
	case errors.Is(err, feed.ErrUnsigned):
		writeProblem(w, http.StatusBadRequest, err.Error())
	case err != nil:
		p := Problem(s.Log, "witness", err)
		writeProblem(w, p.Status, p.Detail)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}
