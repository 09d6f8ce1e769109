package devtest

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// Calls returns how often the nodes together have run a command, such as "acl|setuser".
func Calls(t testing.TB, command string, nodes ...*devstack.Node) (total int) {
	t.Helper()
	for _, node := range nodes {
		info, err := node.Do(t.Context(), "INFO", "commandstats").ToString()
		Check(t, err)
		if _, stats, found := strings.Cut(info, "cmdstat_"+strings.ToLower(command)+":"); found {
			var count int
			_, err = fmt.Sscanf(stats, "calls=%d", &count)
			Check(t, err)
			total += count
		}
	}
	return total
}
