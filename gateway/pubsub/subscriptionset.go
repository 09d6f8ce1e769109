package pubsub

import (
	"maps"
	"slices"
	"sync"

	"example.com/leasehold/gateway/backend"
)

// subscriptionSet holds a receiver's Subscription on each of the hub's clusters. It is open from its first change until
// close, and can then be opened again. It is safe for concurrent use.
type subscriptionSet struct {
	hub      *Hub
	receiver Receiver
	// homeOnly leaves out the clusters on which only scripts publish.
	homeOnly bool

	mu        sync.Mutex
	byCluster map[*backend.ConnPool]*Subscription // It is nil while the set is closed.
}

// changeHome opens the set if it is closed, and calls Change on the home cluster's Subscription.
func (set *subscriptionSet) changeHome(commands []byte) <-chan []byte {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byCluster == nil {
		set.byCluster = make(map[*backend.ConnPool]*Subscription)
		set.hub.mu.Lock()
		set.hub.sets[set] = struct{}{}
		set.hub.mu.Unlock()
	}
	return set.onClusterLocked(set.hub.clusters.Load().Home).Change(commands)
}

// changeOthers sends the other clusters a change that changeHome has sent. The home cluster may have changed in
// between, so it tells every cluster. Repeating a change does no harm.
func (set *subscriptionSet) changeOthers(commands []byte) (results []<-chan []byte) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if pools := set.pools(); set.byCluster != nil && len(pools) > 1 {
		for _, pool := range pools {
			results = append(results, set.onClusterLocked(pool).Change(commands))
		}
	}
	return results
}

func (set *subscriptionSet) pools() []*backend.ConnPool {
	listening := set.hub.clusters.Load()
	if set.homeOnly {
		return []*backend.ConnPool{listening.Home}
	}
	return listening.Pools
}

func (set *subscriptionSet) onClusterLocked(pool *backend.ConnPool) *Subscription {
	if set.byCluster[pool] == nil {
		set.byCluster[pool] = set.hub.Listen(pool, "", set.receiver)
	}
	return set.byCluster[pool]
}

// syncClusters opens and closes subscriptions to match the hub's clusters. It returns the pending result of each new
// one.
func (set *subscriptionSet) syncClusters() (results []<-chan []byte) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byCluster == nil {
		return nil
	}
	pools := set.pools()
	for _, pool := range pools {
		if set.byCluster[pool] == nil {
			results = append(results, set.onClusterLocked(pool).Change(nil))
		}
	}
	maps.DeleteFunc(set.byCluster, func(pool *backend.ConnPool, sub *Subscription) bool {
		gone := !slices.Contains(pools, pool)
		if gone {
			sub.Close()
		}
		return gone
	})
	return results
}

// close closes every subscription.
func (set *subscriptionSet) close() {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, sub := range set.byCluster {
		sub.Close()
	}
	set.byCluster = nil
	set.hub.mu.Lock()
	defer set.hub.mu.Unlock()
	delete(set.hub.sets, set)
}
