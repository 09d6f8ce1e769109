package placement

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

const (
	// Two clusters count as balanced if the reserved parts of their capacity differ by at most evenWithin.
	evenWithin = 0.1
	// A move that leaves its destination fuller than its source must narrow their gap by more than
	// minImprovement.
	minImprovement = 0.01
	// moveOverhead is what a migration is taken to cost beyond its bytes, so that
	// of two plans that move as much, the one with fewer tenants wins.
	moveOverhead = 1 << 20
)

// Move is a migration that a plan proposes.
type Move struct {
	Tenant   string
	From, To []string
	// Bytes is about how much of the tenant's data changes cluster.
	Bytes int64

	before, after snapshot.PartitionTable
	quota         int64
}

// change returns how much more the tenant reserves on a cluster after the move.
func (m Move) change(cluster string) int64 {
	return Reservation(m.quota, m.after.Count(cluster)) - Reservation(m.quota, m.before.Count(cluster))
}

// Plan is moves that can all run at once, and the clusters' memory after them.
type Plan struct {
	Moves []Move
	// Reserved has what each shared cluster will then have reserved.
	Reserved map[string]int64

	// during has the clusters as they are while the moves run, when tenants reserve both their old and their
	// new room.
	during []Cluster
}

// NewPlan returns a plan with no moves.
func NewPlan(clusters []Cluster) *Plan {
	p := &Plan{Reserved: map[string]int64{}, during: filter(clusters, func(c Cluster) bool { return c.Kind != snapshot.KindExternal })}
	for _, c := range p.during {
		p.Reserved[c.Name] = c.ReservedBytes
	}
	return p
}

// tryMove returns the move of a tenant to the named clusters, if a quota fits there.
func (p *Plan) tryMove(t Tenant, to []string, quota int64) (Move, error) {
	to = slices.Compact(slices.Sorted(slices.Values(to)))
	_, table, err := Reshape(t, filter(p.during, func(c Cluster) bool { return slices.Contains(to, c.Name) }), quota)
	if err != nil {
		return Move{}, err
	}
	move := newMove(t, table)
	move.From, move.To = t.Partitions.Clusters(), to
	return move, nil
}

// newMove returns the move of a tenant to a partition table. It leaves From and To empty.
func newMove(t Tenant, after snapshot.PartitionTable) Move {
	moved, _, _ := t.Partitions.Moves(after)
	return Move{Tenant: t.Name, Bytes: t.UsedBytes * int64(moved) / keyhash.Partitions, before: t.Partitions, after: after, quota: t.QuotaBytes}
}

func (p *Plan) add(m Move) {
	p.Moves = append(p.Moves, m)
	for i := range p.during {
		c := &p.during[i]
		p.Reserved[c.Name] += m.change(c.Name)
		c.ReservedBytes += max(0, m.change(c.Name))
		if m.before.Count(c.Name) == 0 && m.after.Count(c.Name) > 0 {
			number, _ := c.FreeDatabase()
			c.Assigned = append(slices.Clip(c.Assigned), number)
		}
	}
}

func (p *Plan) fullness(c Cluster) float64 {
	return float64(p.Reserved[c.Name]) / float64(max(1, c.Capacity()))
}

// destinations returns the clusters of a kind that can be given more, emptiest first.
func (p *Plan) destinations(kind snapshot.Kind) []Cluster {
	open := filter(p.during, func(c Cluster) bool { return c.Kind == kind && c.acceptsTenant() && !c.Degraded })
	slices.SortStableFunc(open, func(a, b Cluster) int { return cmp.Compare(p.fullness(a), p.fullness(b)) })
	return open
}

// benefit returns how much a move evens out the clusters, for each byte that it copies. The measure is the
// fall in the sum of their squared fullness, weighted by capacity. among must include every cluster that the
// move changes.
func (p *Plan) benefit(m Move, among []Cluster) float64 {
	var gain, shifted float64
	for i := range among {
		c := &among[i]
		if change := float64(m.change(c.Name)); change != 0 {
			before := float64(p.Reserved[c.Name])
			gain += (before*before - (before+change)*(before+change)) / float64(max(1, c.Capacity()))
			shifted += max(0, change)
		}
	}
	// Between two clusters, gain/shifted is the source's lead in fullness before the move plus that after it.
	if shifted == 0 || gain <= minImprovement*shifted {
		return 0
	}
	return gain / float64(m.Bytes+moveOverhead)
}

// Balance plans to even out the reserved part of each cluster's capacity, among the clusters of each kind. It
// moves each tenant at most once. Finding the fewest bytes to move is a knapsack problem, so it greedily
// takes the move with the most benefit, again and again.
func Balance(clusters []Cluster, tenants []Tenant) *Plan {
	p := NewPlan(clusters)
	unmoved := map[string][]Tenant{} // by cluster
	for _, t := range tenants {
		for _, name := range t.Partitions.Clusters() {
			unmoved[name] = append(unmoved[name], t)
		}
	}
	for _, kind := range []snapshot.Kind{snapshot.KindCluster, snapshot.KindStandalone} {
		for {
			move, found := p.nextBalancingMove(kind, unmoved)
			if !found {
				break
			}
			p.add(move)
			for _, name := range move.From {
				unmoved[name] = slices.DeleteFunc(unmoved[name], func(t Tenant) bool { return t.Name == move.Tenant })
			}
		}
	}
	return p
}

func (p *Plan) nextBalancingMove(kind snapshot.Kind, unmoved map[string][]Tenant) (best Move, found bool) {
	sources := filter(p.during, func(c Cluster) bool { return c.Kind == kind && !c.Degraded })
	slices.SortStableFunc(sources, func(a, b Cluster) int { return cmp.Compare(p.fullness(b), p.fullness(a)) })
	destinations := p.destinations(kind)
	for _, source := range sources {
		for _, destination := range destinations {
			if p.fullness(source)-p.fullness(destination) <= evenWithin {
				break
			}
			best, found = p.bestBetween(source, destination, unmoved[source.Name])
			if found {
				return best, true
			}
		}
	}
	return best, false
}

func (p *Plan) bestBetween(source, destination Cluster, tenants []Tenant) (best Move, found bool) {
	// Moving gap bytes of reservations would leave the two clusters equally full.
	gap := (p.fullness(source) - p.fullness(destination)) / (1/float64(max(1, source.Capacity())) + 1/float64(max(1, destination.Capacity())))
	var highest float64
	whole, both := snapshot.PartitionTable{{Cluster: destination.Name, Count: keyhash.Partitions}}, []Cluster{source, destination}
	for _, t := range tenants {
		share := Reservation(t.QuotaBytes, t.Partitions.Count(source.Name))
		others := append(without(t.Partitions.Clusters(), source.Name), destination.Name)
		options := [][]string{others}
		if float64(share) > gap && len(others) < MaxClusters(t.Mode) {
			// Only a tenant that is too large to move whole is split over one more cluster.
			options = append(options, append(slices.Clip(others), source.Name))
		}
		for _, to := range options {
			// tryMove is slow. The benefit of a move to a single cluster is known without it, so a poor one
			// is skipped.
			if len(to) == 1 && p.benefit(newMove(t, whole), both) <= highest {
				continue
			}
			if move, err := p.tryMove(t, to, t.QuotaBytes); err == nil && p.benefit(move, p.during) > highest {
				best, highest, found = move, p.benefit(move, p.during), true
			}
		}
	}
	return best, found
}

// Drain plans to move every one of the tenants off a cluster, the largest first. Its
// error is a *Refusal.
func Drain(clusters []Cluster, tenants []Tenant, name string) (*Plan, error) {
	p := NewPlan(clusters)
	for _, t := range slices.SortedStableFunc(slices.Values(tenants), func(a, b Tenant) int { return cmp.Compare(b.QuotaBytes, a.QuotaBytes) }) {
		if t.Partitions.Count(name) == 0 {
			continue
		}
		move, err := p.expand(t, without(t.Partitions.Clusters(), name), name, t.QuotaBytes)
		if err != nil {
			return nil, &Refusal{Reason: fmt.Sprintf("there is no room elsewhere for tenant %s: %v", t.Name, err)}
		}
		p.add(move)
	}
	return p, nil
}

// Grow plans the move after which a larger memory quota fits. Its error is a *Refusal.
func Grow(clusters []Cluster, t Tenant, quota int64) (*Plan, error) {
	p := NewPlan(clusters)
	kept := t.Partitions.Clusters()
	if _, shared := p.Reserved[kept[0]]; !shared || t.Mode == snapshot.ModeSingle {
		kept = nil
	}
	move, err := p.expand(t, kept, "", quota)
	if err == nil {
		p.add(move)
	}
	return p, err
}

// expand returns the move to the clusters kept and as few others as a quota needs. It never adds the cluster
// excluded.
func (p *Plan) expand(t Tenant, kept []string, excluded string, quota int64) (Move, error) {
	destinations := filter(p.destinations(KindFor(t.Mode)), func(c Cluster) bool { return c.Name != excluded && !slices.Contains(kept, c.Name) })
	var refusal error = &Refusal{Reason: fmt.Sprintf("no other cluster of kind %s has room for a tenant", KindFor(t.Mode))}
	for to := range expansions(kept, destinations) {
		if len(to) > MaxClusters(t.Mode) {
			continue
		}
		move, err := p.tryMove(t, to, quota)
		if err == nil {
			return move, nil
		}
		refusal = err
	}
	return Move{}, refusal
}

// expansions yields lists of clusters to try: kept alone, then kept with each destination that has room, and
// then kept with more and more of the roomiest. It is lazy because a cluster's room is slow to work out, and
// one of the first lists nearly always fits.
func expansions(kept []string, destinations []Cluster) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		if len(kept) > 0 && !yield(kept) {
			return
		}
		var roomy []Cluster
		for _, c := range destinations {
			if c.room() == 0 {
				continue
			}
			roomy = append(roomy, c)
			if !yield(append(slices.Clip(kept), c.Name)) {
				return
			}
		}
		slices.SortStableFunc(roomy, func(a, b Cluster) int { return cmp.Compare(b.room(), a.room()) })
		for _, c := range roomy {
			kept = append(slices.Clip(kept), c.Name)
			if !yield(kept) {
				return
			}
		}
	}
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}
