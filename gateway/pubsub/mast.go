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
	antennas map[*backend.Link]*antenna // nil while it is down
}

// changeHome is an antenna's change, for the home station.
func (m *mast) changeHome(commands []byte) <-chan []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.antennas == nil {
		m.antennas = make(map[*backend.Link]*antenna)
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
	if links := m.links(); m.antennas != nil && len(links) > 1 {
		for _, link := range links {
			results = append(results, m.antennaLocked(link).change(commands))
		}
	}
	return results
}

func (m *mast) links() []*backend.Link {
	stations := m.hub.stations.Load()
	if m.homeOnly {
		return []*backend.Link{stations.Home}
	}
	return stations.Links
}

func (m *mast) antennaLocked(link *backend.Link) *antenna {
	if m.antennas[link] == nil {
		m.antennas[link] = m.hub.newAntenna(link, m.audience)
	}
	return m.antennas[link]
}

// retune follows a change of stations, and returns the results of the new antennas.
func (m *mast) retune() (results []<-chan []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.antennas == nil {
		return nil
	}
	links := m.links()
	for _, link := range links {
		if m.antennas[link] == nil {
			results = append(results, m.antennaLocked(link).change(nil))
		}
	}
	maps.DeleteFunc(m.antennas, func(link *backend.Link, a *antenna) bool {
		gone := !slices.Contains(links, link)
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
