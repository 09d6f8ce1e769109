package devstack

import (
	"context"
	"errors"
	"os"
)

// RestartAsStandby makes the server a hot standby that follows no primary.
func (p *Postgres) RestartAsStandby(ctx context.Context) error {
	const signal = "data/standby.signal"
	if err := errors.Join(p.Stop(), os.WriteFile(p.home.path(signal), nil, 0o600), p.home.handOver(signal)); err != nil {
		return err
	}
	return p.Restart(ctx)
}

// Promote makes a standby take writes.
func (p *Postgres) Promote(ctx context.Context) error {
	return p.config.exec(ctx, "SELECT pg_promote()")
}
