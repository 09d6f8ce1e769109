package api

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

func (s *server) serveFeed(w http.ResponseWriter, r *http.Request) {
	if !s.admitGateway(w, r) {
		return
	}
	query := r.URL.Query()
	gateway := query.Get(snapshot.FeedGatewayParam)
	if !service.ValidGatewayID(gateway) {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedGatewayParam+" must be 1 to 300 printable ASCII characters")
		return
	}
	name := query.Get(snapshot.FeedNameParam)
	if !service.ValidGatewayID(name) {
		name = gateway
	}
	applied, err := strconv.ParseInt(query.Get(snapshot.FeedAppliedParam), 10, 64)
	if err != nil || applied < 0 {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedAppliedParam+" must be the version of a snapshot, or 0")
		return
	}
	poll := store.Poll{Gateway: gateway, Name: name, Pool: cmp.Or(query.Get(snapshot.FeedPoolParam), snapshot.DefaultPool), Applied: applied}
	if !service.ValidGatewayID(poll.Pool) {
		writeProblem(w, http.StatusBadRequest, snapshot.FeedPoolParam+" must be the name of a pool")
		return
	}
	switch body, err := s.Feed.Poll(r.Context(), poll, query.Get(snapshot.FeedChangesParam) == "true"); {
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
