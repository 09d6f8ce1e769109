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
	"time"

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
	NodeWait    time.Duration
	Hook        provision.Hook
	Log         *slog.Logger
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

// find looks up an object by a name that may be any text. What the caller may
// not see is not found.
func find[T any](ctx context.Context, what, name string, get func(context.Context, string) (T, error)) (found T, err error) {
	if err = store.ErrNotFound; validName(name) {
		found, err = get(ctx, name)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && !callerOf(ctx).sees(found) {
		var none T
		return none, refuse(NotFound, "there is no %s named %.80q", what, name)
	}
	return found, err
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
