package usage

import "testing"

func TestPausesEndTogetherAndGrowWithTheGateways(t *testing.T) {
	for gateways, every := range map[int]int{1: 1, 3: 1, 4: 4, 7: 4, 8: 8, 25: 16, 500: 16} {
		for round := range 40 {
			pause := Pause(round, gateways)
			if next := round + 1 + int(pause/ReportEvery); next%every != 0 || next-round > every || pause > MaxPause {
				t.Errorf("with %d gateways, round %d is followed by round %d", gateways, round, next)
			}
		}
	}
}
