package devstack

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/internal/engine"
)

// SlotMove is a slot on its way between two primaries by the classic steps.
// Until Finish, the source answers ASK for the keys that it does not have.
type SlotMove struct {
	slot     string
	from, to *Node
}

// BeginMove marks a slot as leaving one primary for another, and moves no key.
func (c *Cluster) BeginMove(ctx context.Context, slot int, from, to *Node) (*SlotMove, error) {
	move := &SlotMove{slot: strconv.Itoa(slot), from: from, to: to}
	if err := to.must(ctx, "CLUSTER", "SETSLOT", move.slot, "IMPORTING", from.ID); err != nil {
		return nil, err
	}
	if err := from.must(ctx, "CLUSTER", "SETSLOT", move.slot, "MIGRATING", to.ID); err != nil {
		return nil, err
	}
	return move, nil
}

// MoveKeys moves the given keys of one database.
func (m *SlotMove) MoveKeys(ctx context.Context, database int, keys ...string) error {
	admin := m.to.config.admin.User
	command := append([]string{
		"MIGRATE", loopback, strconv.Itoa(m.to.config.ports.client), "", strconv.Itoa(database),
		strconv.FormatInt(patience.Milliseconds(), 10), "AUTH2", admin.Name, admin.Password, "KEYS",
	}, keys...)
	if err := m.from.DoIn(ctx, database, command...).Error(); err != nil {
		return fmt.Errorf("MIGRATE from %s to %s: %w", m.from.Name(), m.to.Name(), err)
	}
	return nil
}

var databaseLine = regexp.MustCompile(`(?m)^db(\d+):`)

// MoveAllKeys moves what is left of the slot in every database.
func (m *SlotMove) MoveAllKeys(ctx context.Context) error {
	keyspace, err := m.from.Do(ctx, "INFO", "keyspace").ToString()
	if err != nil {
		return fmt.Errorf("INFO on %s: %w", m.from.Name(), err)
	}
	for _, match := range databaseLine.FindAllStringSubmatch(keyspace, -1) {
		database, err := strconv.Atoi(match[1])
		if err == nil {
			err = m.drain(ctx, database)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *SlotMove) drain(ctx context.Context, database int) error {
	for {
		keys, err := m.from.DoIn(ctx, database, "CLUSTER", "GETKEYSINSLOT", m.slot, "100").AsStrSlice()
		if err != nil {
			return fmt.Errorf("list slot %s on %s: %w", m.slot, m.from.Name(), err)
		}
		if len(keys) == 0 {
			return nil
		}
		if err := m.MoveKeys(ctx, database, keys...); err != nil {
			return err
		}
	}
}

// Finish moves the remaining keys and hands the slot over. The other nodes
// learn of that a little later: see AwaitAgreement.
func (m *SlotMove) Finish(ctx context.Context) error {
	if err := m.MoveAllKeys(ctx); err != nil {
		return err
	}
	// The destination goes first, or the two would redirect to each other.
	for _, node := range []*Node{m.to, m.from} {
		if err := node.must(ctx, "CLUSTER", "SETSLOT", m.slot, "NODE", m.to.ID); err != nil {
			return err
		}
	}
	return nil
}

// MoveSlots moves slots one at a time by the classic steps, and waits until
// all nodes know.
func (c *Cluster) MoveSlots(ctx context.Context, slots engine.SlotRange, from, to *Node) error {
	for slot := slots.First; slot <= slots.Last; slot++ {
		move, err := c.BeginMove(ctx, slot, from, to)
		if err == nil {
			err = move.Finish(ctx)
		}
		if err != nil {
			return err
		}
	}
	return c.AwaitAgreement(ctx)
}

// MigrateSlots moves slots all at once with CLUSTER MIGRATESLOTS, and waits
// until all nodes know.
func (c *Cluster) MigrateSlots(ctx context.Context, slots engine.SlotRange, from, to *Node) error {
	earlier, err := slotMigrations(ctx, from)
	if err != nil {
		return err
	}
	err = from.must(ctx, "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", strconv.Itoa(slots.First), strconv.Itoa(slots.Last), "NODE", to.ID)
	if err != nil {
		return err
	}
	err = await(ctx, "slots to leave "+from.Name(), func(ctx context.Context) error {
		jobs, err := slotMigrations(ctx, from)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(jobs, func(job slotMigration) bool {
			return !slices.ContainsFunc(earlier, func(old slotMigration) bool { return old.name == job.name })
		})
		if i < 0 {
			return fmt.Errorf("%s lists no new migration", from.Name())
		}
		switch job := jobs[i]; job.state {
		case "success":
			return nil
		case "failed", "cancelled":
			return backoff.Permanent(fmt.Errorf("the migration %s: %s", job.state, job.message))
		default:
			return fmt.Errorf("the migration is in state %s", job.state)
		}
	})
	if err != nil {
		return err
	}
	return c.AwaitAgreement(ctx)
}

type slotMigration struct{ name, state, message string }

func slotMigrations(ctx context.Context, node *Node) ([]slotMigration, error) {
	entries, err := node.Do(ctx, "CLUSTER", "GETSLOTMIGRATIONS").ToArray()
	if err != nil {
		return nil, fmt.Errorf("CLUSTER GETSLOTMIGRATIONS on %s: %w", node.Name(), err)
	}
	var jobs []slotMigration
	for _, entry := range entries {
		fields, err := entry.AsStrMap()
		if err != nil {
			return nil, fmt.Errorf("CLUSTER GETSLOTMIGRATIONS on %s: %w", node.Name(), err)
		}
		jobs = append(jobs, slotMigration{fields["name"], fields["state"], fields["message"]})
	}
	return jobs, nil
}
