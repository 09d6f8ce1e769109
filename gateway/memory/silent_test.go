package memory

import (
	"testing"

	"example.com/leasehold/gateway/route"
)

func TestAMeasurementThatASwitchCutShortProbesNoNode(t *testing.T) {
	// The next placement has no cluster to which the old one's nodes could be sent.
	m := meter{keys: &route.Map{Epoch: 1}, router: func() *route.Router { return route.NewRouter(&route.Map{Epoch: 2}, nil, route.Settings{}) }}
	m.watchSilent([]*dbUsage{{dbNotes: new(dbNotes), failure: route.Relocating()}})
	if len(m.silent) > 0 {
		t.Errorf("%d nodes count as silent", len(m.silent))
	}
}
