package engine

import "testing"

func TestNodesNotifyOnOneKindOfChannelAndOfEvictionsAsDeletions(t *testing.T) {
	for asked, want := range map[Events]Events{"": "", "KE": "", "Kx": "xE", "Ee": "geE", "KA": "AE", "mnK$": "$nEm"} {
		if got := asked.OnNodes(); got != want {
			t.Errorf("for %q nodes get %q, want %q", asked, got, want)
		}
	}
}

func TestAllChangesStandsForItsClasses(t *testing.T) {
	if left := Events("AKn").Without(CheapEvents); left != "$lshztdn" || !Events("g$lshzxetd").Has(AllChanges) || AllChanges.Has(NewKeyEvents) {
		t.Errorf("the costly letters of AKn are %q", left)
	}
}
