package service

import (
	"context"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
)

// Flushes is the record of a tenant's FLUSHDB and FLUSHALL commands.
type Flushes struct {
	Page[Flush]
	Omitted int64 `json:"omitted" doc:"How many more there have been, which are too old or were too many to keep."`
}

// Flush is a FLUSHDB or a FLUSHALL.
type Flush struct {
	At       time.Time `json:"at"`
	Command  string    `json:"command" enum:"FLUSHDB,FLUSHALL"`
	Database *int      `json:"database" doc:"Null for FLUSHALL, which empties them all."`
	Failed   bool      `json:"failed" doc:"Set where it got an error. It may have removed all of the keys, some, or none."`
	Count    int64     `json:"count" doc:"Over 1 where a client repeated it too often for each to have an entry. at is then the last time."`
	Client   Sender    `json:"client"`
}

// Flushes lists a tenant's flushes, newest first.
func (s *Service) Flushes(ctx context.Context, name string) (Flushes, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Flushes{}, err
	}
	kept, omitted, err := s.Store.Flushes(ctx, tenant.ID)
	for _, f := range kept {
		omitted -= f.Count
	}
	return Flushes{whole(kept, presentFlush), omitted}, err
}

func presentFlush(f store.Flush) Flush {
	flush := Flush{At: f.At.UTC(), Command: strings.ToUpper(f.Command), Failed: f.Failed, Count: f.Count, Client: presentSender(f.Sender)}
	flush.Client.At = flush.At
	if f.Command == "flushdb" {
		flush.Database = &f.Database
	}
	return flush
}
