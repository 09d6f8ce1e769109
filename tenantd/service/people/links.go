package people

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/store"
)

const (
	defaultLinkSeconds = 600
	maxLinkSeconds     = 24 * 3600
)

// CreateLink returns a link that signs one browser in as the caller. It expires no later than the caller's token.
func (s *Service) CreateLink(ctx context.Context, request api.NewLink) (api.Link, error) {
	var c check.Checker
	seconds := int64(defaultLinkSeconds)
	check.Assign(&seconds, request.ExpiresInSeconds)
	c.Between("expires_in_seconds", seconds, 1, maxLinkSeconds)
	if c.Err() != nil {
		return api.Link{}, c.Err()
	}
	secret := auth.NewSecret()
	link := store.Session{SecretHash: s.Access.SessionHash(secret), IsLink: true, Principal: access.CallerOf(ctx).Principal}
	lifetime := time.Duration(seconds) * time.Second
	if end := access.CallerOf(ctx).ExpiresAt; end != nil {
		lifetime = min(lifetime, time.Until(*end))
	}
	var made api.Link
	_, err := s.Store.Write(ctx, func(tx store.Tx) error {
		expires, err := tx.InsertSession(ctx, link, lifetime)
		if err != nil {
			return err
		}
		made.ExpiresAt = expires.UTC()
		return audit.Record(ctx, tx, store.Change{Action: api.CreateLink.Action, Subject: access.CallerOf(ctx).Name, After: made})
	})
	made.Path = access.LinkPath + "?" + access.LinkParam + "=" + secret
	return made, err
}
