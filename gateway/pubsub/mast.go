package pubsub

import (
	"maps"
	"slices"
	"sync"

	"example.com/leasehold/gateway/backend"
)

// mast holds an audience's antennas, one for each of the hub's stations, from its
// first change until it is lowered. It is safe for concurrent use.
type mast struct {
	hub      *Hub
	audience audience
	// homeOnly leaves out the stations on which only scripts publish.
	homeOnly bool

	mu       sync.Mutex
	antennas map[*backend.ConnPool]*antenna // nil while it is down
}

// changeHome is an antenna's change, for the home station.
func (m *mast) changeHome(commands []byte) <-chan []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.antennas == nil {
		m.antennas = make(map[*backend.ConnPool]*antenna)
		m.hub.mu.Lock()
		m.hub.masts[m] = struct{}{}
		m.hub.mu.Unlock()
	}
	return m.antennaLocked(m.hub.stations.Load().Home).change(commands)
}

// changeOthers follows changeHome, for the rest. Home may be another by now, so it
// tells every station: to repeat a change does no harm.
func (m *mast) changeOthers(commands []byte) (results []<-chan []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if pools := m.pools(); m.antennas != nil && len(pools) > 1 {
		for _, pool := range pools {
			results = append(results, m.antennaLocked(pool).change(commands))
		}
	}
	return results
}

func (m *mast) pools() []*backend.ConnPool {
	stations := m.hub.stations.Load()
	if m.homeOnly {
		return []*backend.ConnPool{stations.Home}
	}
	return stations.Pools
}

func (m *mast) antennaLocked(pool *backend.ConnPool) *antenna {
	if m.antennas[pool] == nil {
		m.antennas[pool] = m.hub.newAntenna(pool, m.audience)
	}
	return m.antennas[pool]
}

// retune follows a change of stations, and returns the results of the new antennas.
func (m *mast) retune() (results []<-chan []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.antennas == nil {
		return nil
	}
	pools := m.pools()
	for _, pool := range pools {
		if m.antennas[pool] == nil {
			results = append(results, m.antennaLocked(pool).change(nil))
		}
	}
	maps.DeleteFunc(m.antennas, func(pool *backend.ConnPool, a *antenna) bool {
		gone := !slices.Contains(pools, pool)
		if gone {
			a.close()
		}
		return gone
	})
	return results
}

// lower closes every antenna.
func (m *mast) lower() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range m.antennas {
		a.close()
	}
	m.antennas = nil
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	delete(m.hub.masts, m)
}
