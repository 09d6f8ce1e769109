package placement

import (
	"cmp"
	"slices"
)

// Pool is a pool of gateways that takes new tenants.
type Pool struct {
	Name        string
	Gateways    int
	ReservedOps int64
}

// ChoosePool returns the pool whose gateways would each have the least reserved operations with a new
// tenant's ops added. A pool without gateways comes last. pools must not be empty.
func ChoosePool(pools []Pool, ops int64) string {
	each := func(p Pool) float64 { return float64(p.ReservedOps+ops) / float64(max(1, p.Gateways)) }
	return slices.MinFunc(pools, func(a, b Pool) int {
		return cmp.Or(cmp.Compare(min(1, b.Gateways), min(1, a.Gateways)), cmp.Compare(each(a), each(b)))
	}).Name
}
