// Package service holds every operation on the registry, with its checks. An
// operation that changes something returns once connected gateways have
// applied the change. A refusal is an *Error, whose text is fit to show.
//
// An operation on behalf of a person or a script runs in the context that
// Authorize returns.
package service

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strconv"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/browse"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// DefaultNodeWait is how long an operation waits for its work on nodes.
const DefaultNodeWait = 10 * time.Second

// Service carries out operations.
type Service struct {
	Store       *store.Store
	Keyring     *provision.Keyring
	Provisioner *provision.Provisioner
	Feed        *feed.Feed
	Browser     *browse.Browser
	AdminToken  auth.Token
	// AdminGroup is the identity provider's group whose people are admins, or empty.
	AdminGroup string
	// GatewayURL is the default pool's, unless that has been given another.
	GatewayURL *url.URL
	NodeWait   time.Duration
	Hook       provision.Hook
	Log        *slog.Logger
}

// write commits a change and waits for the gateways.
func (s *Service) write(ctx context.Context, change func(store.Tx) error) error {
	version, err := s.Store.Write(ctx, change)
	if err == nil {
		s.Feed.AwaitGateways(ctx, version)
	}
	return err
}

// awaitNodes reports whether done came true within NodeWait.
func (s *Service) awaitNodes(ctx context.Context, done func() (bool, error)) (bool, error) {
	waitCtx, cancel := context.WithTimeout(ctx, s.NodeWait)
	defer cancel()
	err := s.Store.Await(waitCtx, done)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return false, nil
	}
	return err == nil, err
}

// awaitUsers reports whether the clusters' nodes got a version's users within NodeWait.
func (s *Service) awaitUsers(ctx context.Context, clusters []string, version int64) (bool, error) {
	return s.awaitNodes(ctx, func() (bool, error) {
		behind, err := s.Store.ClustersBehind(ctx, clusters, version)
		return behind == 0, err
	})
}

// find looks up an object by a name that may be any text, and checks the operation's
// permission on it. What the caller may not see is not found.
func find[T any](ctx context.Context, what, name string, get func(context.Context, string) (T, error)) (T, error) {
	return lookUp(ctx, name, get, refuse(NotFound, "there is no %s named %.80q", what, name))
}

// lookUp is find with its own refusal for an object that is missing.
func lookUp[T any](ctx context.Context, name string, get func(context.Context, string) (T, error), missing error) (T, error) {
	var none T
	if !validName(name) {
		return none, missing
	}
	found, err := get(ctx, name)
	if err == nil {
		err = grantOf(ctx).permit(found)
	}
	if errors.Is(err, store.ErrNotFound) {
		return none, missing
	} else if err != nil {
		return none, err
	}
	return found, nil
}

// findPart looks up a part of an object that has been found. Its refusal does not
// quote the id, in case that is a secret sent by mistake.
func findPart[T any](whole, what, id string, get func() (T, error)) (part T, err error) {
	if err = store.ErrNotFound; validName(id) {
		part, err = get()
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(NotFound, "%s has no %s with that id", whole, what)
	}
	return part, err
}

// sortableID returns an id that sorts after those of earlier writes.
func sortableID(tx store.Tx) string {
	return strconv.FormatInt(tx.Version, 36) + "-" + auth.NewID()[:6]
}

func utc(t *time.Time) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.UTC())
}

// vacant checks that no object has a name.
func vacant[T any](ctx context.Context, what, name string, get func(context.Context, string) (T, error)) error {
	_, err := get(ctx, name)
	switch {
	case err == nil:
		return refuseField(Conflict, "name", "a %s named %s already exists", what, name)
	case errors.Is(err, store.ErrNotFound):
		return nil
	}
	return err
}

// assign copies a value that was given.
func assign[T any](to, given *T) {
	if given != nil {
		*to = *given
	}
}
