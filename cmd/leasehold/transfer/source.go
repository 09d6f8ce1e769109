package transfer

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/units"
)

// ImportServer copies the keys of a running server, or of all the primaries of its cluster.
func (j *Job) ImportServer(ctx context.Context, source *Server) error {
	im, err := j.newImporter(ctx)
	if err != nil {
		return err
	}
	defer im.close()
	owners, err := j.slotOwners(ctx, source)
	if err != nil {
		return err
	}
	servers := []*Server{source}
	if owners != nil {
		servers = nil
		for _, owner := range owners {
			node := *source
			node.addr, node.reached = owner.addr, false
			servers = append(servers, &node)
		}
	}
	var spaces []keyspace
	var bytes int64
	for _, server := range servers {
		found, held, err := j.sourceKeyspaces(ctx, server)
		if err != nil {
			return err
		}
		spaces, bytes = append(spaces, found...), bytes+held
	}
	for _, space := range spaces {
		if err := j.checkDatabase(space.database); err != nil {
			return err
		}
	}
	// The same keys can take several times as much memory on one server as on another, so this is only a warning.
	stage := "importing"
	if bytes > im.guard.limit-im.guard.used && bytes > 4<<20 {
		stage = fmt.Sprintf("importing about %s, which may not fit in the %s that is free", units.Size(bytes), units.Size(max(0, im.guard.limit-im.guard.used)))
	}
	j.begin(stage, totalKeys(spaces))
	batches := im.batcher(ctx, im.write)
	reader := scanner{Job: j, limiter: j.newRateLimiter(), now: im.now, visit: im.filterEntries(batches)}
	reader.limiter.opsPerSecond *= 2 // It sends two commands for each that the tenant gets.
	if err := reader.scan(ctx, spaces, os.TempDir()); err != nil {
		return err
	}
	if err := im.finish(ctx, batches); err != nil {
		return err
	}
	// Ask each node again. Only a node itself reports that keys are leaving it, and it is the first to know of its new slots.
	for i, owner := range owners {
		after, err := j.slotOwners(ctx, servers[i])
		if err != nil {
			return err
		}
		if !slices.EqualFunc(owners, after, slotOwner.same) {
			return fmt.Errorf("slots of the cluster at %s changed hands meanwhile, so keys may have been missed", owner.addr)
		}
	}
	j.note("This is a copy made once, and not a snapshot of one instant: what is written to the source during or after it may be missing.")
	return nil
}

// slotOwner is a primary of a source in cluster mode.
type slotOwner struct {
	id, addr string
	slots    []engine.SlotRange
}

func (o slotOwner) same(other slotOwner) bool {
	return o.id == other.id && slices.Equal(o.slots, other.slots)
}

// slotOwners returns the primaries of a source in cluster mode, in the order of their slots. It returns nil for any other
// server.
func (j *Job) slotOwners(ctx context.Context, source *Server) (owners []slotOwner, err error) {
	c, err := j.connect(ctx, ctx, source, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	text, refusal := j.ask(ctx, c, "CLUSTER", "NODES").ToString()
	if errorContains(refusal, "cluster support disabled") {
		return nil, nil
	} else if refusal != nil {
		// CLUSTER may be disabled. The keys a and b are in different slots, so only a node in cluster mode refuses them.
		switch err := j.ask(ctx, c, "EXISTS", "a", "b").Error(); errorCode(err) {
		case "CROSSSLOT", "MOVED":
			return nil, fmt.Errorf("the source at %s is one node of a cluster, and refuses CLUSTER NODES, which lists the others: %w", source.addr, refusal)
		default:
			return nil, source.explain(err)
		}
	}
	nodes, err := source.access.ParseNodes(strings.TrimPrefix(text, "txt:"), source.addr)
	if err != nil {
		return nil, err
	}
	served := 0
	for _, node := range nodes {
		if !node.Primary || len(node.Slots) == 0 || node.Failed {
			continue
		}
		if len(node.Leaving) > 0 {
			return nil, fmt.Errorf("the source at %s: %s", source.addr, resharding)
		}
		if node.Self { // It may announce an address that cannot be reached from here.
			node.Addr = source.addr
		}
		owners = append(owners, slotOwner{node.ID, node.Addr, node.Slots})
		for _, slots := range node.Slots {
			served += slots.Last - slots.First + 1
		}
	}
	if served < keyhash.Slots {
		return nil, fmt.Errorf("the cluster at %s serves only %d of its %d slots, so keys would be missed", source.addr, served, keyhash.Slots)
	}
	slices.SortFunc(owners, func(a, b slotOwner) int { return a.slots[0].First - b.slots[0].First })
	return owners, nil
}

// sourceKeyspaces returns the databases to read, and the memory that their keys take if that is known.
func (j *Job) sourceKeyspaces(ctx context.Context, server *Server) (spaces []keyspace, bytes int64, err error) {
	c, err := j.connect(ctx, ctx, server, max(server.database, 0))
	if err != nil {
		return nil, 0, err
	}
	defer c.Close()
	fields, _ := j.info(ctx, c) // It may be disabled.
	if fields["master_link_status"] == "down" {
		j.note("The source at %s is a replica that has lost its primary, so its keys may be old or missing.", server.addr)
	}
	keys, err := j.ask(ctx, c, "DBSIZE").AsInt64()
	if err != nil || server.database != allDatabases {
		return []keyspace{{server, server.database, keys}}, 0, server.explain(err)
	}
	for name, value := range fields {
		if database, err := strconv.Atoi(strings.TrimPrefix(name, "db")); err == nil && keysIn(value) > 0 {
			spaces = append(spaces, keyspace{server, database, keysIn(value)})
		}
	}
	if len(spaces) > 0 {
		slices.SortFunc(spaces, func(a, b keyspace) int { return a.database - b.database })
		bytes, _ = strconv.ParseInt(fields["used_memory_dataset"], 10, 64)
		return spaces, bytes, nil
	}
	for database := 0; ; database++ {
		if keys > 0 {
			spaces = append(spaces, keyspace{server, database, keys})
		}
		// One pipeline, since a new connection would be back in database 0.
		results := c.DoMulti(ctx, c.command("SELECT", strconv.Itoa(database+1)), c.command("DBSIZE"))
		if err := results[0].Error(); errorContains(err, "out of range", "not allowed in cluster mode") {
			return spaces, 0, nil
		} else if err != nil {
			return nil, 0, fmt.Errorf("%w; without INFO or SELECT its databases cannot be listed, so end the URL with /0 to copy that one", server.explain(err))
		}
		if keys, err = results[1].AsInt64(); err != nil {
			return nil, 0, server.explain(err)
		}
	}
}

// keysIn returns the number of keys in a database's line of INFO, or 0 if the line is empty.
func keysIn(line string) (keys int64) {
	_, _ = fmt.Sscanf(line, "keys=%d", &keys)
	return keys
}
