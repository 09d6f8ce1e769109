package feed

import (
	"context"
	"crypto/hmac"
	"errors"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// ErrWitnessWanted answers a gateway that has seen writes which the registry lacks. It asks the gateway to
// post its snapshot, and is returned until some gateway of the same pool has done so.
var ErrWitnessWanted = errors.New("this registry lacks writes that the gateway has seen")

// ErrUnsigned answers a posted snapshot whose history was not signed by a tenantd of this registry.
var ErrUnsigned = errors.New("the snapshot's history lacks this registry's signature; if the gateway's saved snapshot is damaged, remove it and restart the gateway")

// WithheldError says why no gateway gets a snapshot.
type WithheldError struct{ Standing store.RegistryState }

func (e WithheldError) Error() string { return provision.RegistryWarning(e.Standing) }

// GatewayHistory is what a polling gateway says about its snapshot. It is zero for a gateway that has none.
type GatewayHistory struct {
	// Registry is the id of the registry that the snapshot came from, and Seen the version of its history. A
	// snapshot that an earlier release made has no history. Registry is then empty, and Seen is the
	// snapshot's version.
	Registry string
	Seen     int64
}

// seenVersion returns the version of this registry that a gateway has seen. It returns 0 if the gateway has
// seen none, or has an unsigned snapshot that the registry no longer believes.
func (f *Feed) seenVersion(ctx context.Context, past GatewayHistory) (int64, error) {
	if past.Registry == f.latest.Load().history.Registry {
		return past.Seen, nil
	} else if past.Registry != "" || past.Seen == 0 {
		return 0, nil
	}
	if believed, err := f.store.AcceptsUnsignedVersion(ctx, past.Seen); !believed {
		return 0, err
	}
	return past.Seen, nil
}

func poolSource(pool string) string { return "pool " + pool }

// mayServe reports whether a gateway may have the snapshot set e now. If it returns false and no error, the
// poll should wait for the next set.
func (f *Feed) mayServe(ctx context.Context, poll store.Poll, past GatewayHistory, e *snapshotSet) (bool, error) {
	seen, err := f.seenVersion(ctx, past)
	if err != nil {
		return false, err
	}
	// e is checked too, since it may have been built before Postgres failed over.
	unknown, err := f.store.UnknownVersions(ctx, seen, e.version)
	if err != nil {
		return false, err
	}
	for _, version := range unknown {
		if version != seen {
			continue
		}
		if recorded, err := f.store.HasWitness(ctx, poolSource(poll.Pool), seen); err != nil {
			return false, err
		} else if !recorded {
			return false, ErrWitnessWanted
		}
	}
	// A gateway that already has a snapshot is served unless the registry is known to be stale. A new gateway
	// could not notice that it is stale, so it is served only once the registry has been verified.
	if seen != 0 || poll.Applied != 0 {
		standing, err := f.store.RegistryState(ctx)
		if standing == store.Stale {
			return false, WithheldError{standing}
		}
		return len(unknown) == 0, err
	}
	standing, err := f.store.AwaitRegistryState(ctx)
	if err == nil && standing != store.Current {
		return false, WithheldError{standing}
	}
	return len(unknown) == 0, err
}

// Witness records a gateway's snapshot as proof that the registry is stale, if the registry lacks its
// version. Recovery takes the tenants' credentials and settings from it. Backend passwords are removed first.
func (f *Feed) Witness(ctx context.Context, pool string, kept snapshot.Kept) error {
	seen, err := f.seenVersion(ctx, GatewayHistory{kept.History.Registry, kept.Seen()})
	if err != nil {
		return err
	}
	if unknown, err := f.store.UnknownVersions(ctx, seen); len(unknown) == 0 {
		return err
	}
	if kept.History != (snapshot.History{}) && !hmac.Equal([]byte(kept.History.Signature), []byte(f.keyring.Sign(kept.History))) {
		return ErrUnsigned
	}
	for i := range kept.Tenants {
		placement := &kept.Tenants[i].Placement
		placement.Follower = nil
		for j := range placement.Databases {
			db := &placement.Databases[j]
			db.ReadWrite.Password, db.ReadOnly, db.Housekeeping, db.Events = "", snapshot.User{}, snapshot.User{}, snapshot.User{}
		}
	}
	return f.store.AddWitness(ctx, store.Witness{Source: poolSource(pool), Mark: seen, Journal: kept.History.Journal, Tenants: kept.Tenants})
}

// followStanding logs each change in whether the registry can be trusted, and has the registry verified while
// that is open.
func (f *Feed) followStanding(ctx context.Context) error {
	standing, err := f.store.RegistryState(ctx)
	if err != nil {
		return err
	}
	if last := f.standing.Swap(&standing); *last != standing {
		switch standing {
		case store.Checking:
			f.log.Info("Postgres has been restarted, replaced or restored, or its schema upgraded; checking the registry against gateways and nodes")
		case store.Current:
			f.log.Info("the registry is current")
		case store.Stale, store.Unverified:
			f.log.Error(provision.RegistryWarning(standing))
		}
	}
	if standing == store.Checking || standing == store.Unverified {
		return f.store.Verify(ctx)
	}
	return nil
}
