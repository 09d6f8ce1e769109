package ledger

import (
	"slices"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestCandidatesOutliveAnElectionThatIsNeverPublished(t *testing.T) {
	node := devtest.PlainValkey(t)
	credit := t.Name()
	// elect names a candidate in a request for which a measurement is always due.
	elect := func(candidate string, want ...string) {
		t.Helper()
		fields, err := node.Do(t.Context(), "EVAL", string(creditScript), "3", credit, credit+"holders", credit+"suspects",
			"gateway", "0", "0", "false", "-1", "60000", "3000", "1024", "0", "0", candidate).ToArray()
		devtest.Check(t, err)
		election, err := fields[5].ToArray()
		devtest.Check(t, err)
		got, err := election[2].AsStrSlice()
		devtest.Check(t, err)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("the candidates are %q, want %q", got, want)
		}
	}
	const binary = "a\x00\xff"
	elect(binary, binary)
	elect("b", binary, "b")
	elect("b", binary, "b")
	devtest.Check(t, node.Do(t.Context(), "EVAL", publishScript, "1", credit, "gateway", "0", "0", "{}", "{}", "").Error())
	elect("c", "c")
}
