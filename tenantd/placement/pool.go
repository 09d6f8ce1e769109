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

// ChoosePool returns the one whose gateways would each have least to do with another
// tenant. A pool with no gateway comes last. There must be a pool.
func ChoosePool(pools []Pool, ops int64) string {
	each := func(p Pool) float64 { return float64(p.ReservedOps+ops) / float64(max(1, p.Gateways)) }
	return slices.MinFunc(pools, func(a, b Pool) int {
		return cmp.Or(cmp.Compare(min(1, b.Gateways), min(1, a.Gateways)), cmp.Compare(each(a), each(b)))
	}).Name
}
