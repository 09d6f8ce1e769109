package pubsub

import (
	"maps"
	"slices"
	"sync"

	"example.com/leasehold/gateway/backend"
)

// subscriptionSet holds a receiver's subscriptions, one for each of the hub's clusters, from its
// first change until it is closed. It is safe for concurrent use.
type subscriptionSet struct {
	hub      *Hub
	receiver Receiver
	// homeOnly leaves out the clusters on which only scripts publish.
	homeOnly bool

	mu        sync.Mutex
	byCluster map[*backend.ConnPool]*Subscription // nil while it is closed
}

// changeHome is a subscription's change, for the home cluster.
func (set *subscriptionSet) changeHome(commands []byte) <-chan []byte {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byCluster == nil {
		set.byCluster = make(map[*backend.ConnPool]*Subscription)
		set.hub.mu.Lock()
		set.hub.sets[set] = struct{}{}
		set.hub.mu.Unlock()
	}
	return set.onClusterLocked(set.hub.listening.Load().Home).Change(commands)
}

// changeOthers follows changeHome, for the rest. Home may be another by now, so it
// tells every cluster: to repeat a change does no harm.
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
	listening := set.hub.listening.Load()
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

// followClusters follows a change of clusters, and returns the results of the new subscriptions.
func (set *subscriptionSet) followClusters() (results []<-chan []byte) {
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
