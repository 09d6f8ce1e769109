package survey

import (
	"fmt"
	"slices"
)

const upgradeAdvice = "upgrade it: tenants need Valkey 9.1 or later, and an import needs Redis 7.0 or later, or Valkey"

// release is a version's major, minor and patch numbers.
type release [3]int

// parseRelease leaves at 0 the numbers that a version lacks.
func parseRelease(version string) (r release) {
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &r[0], &r[1], &r[2])
	return r
}

func (r release) before(other release) bool { return slices.Compare(r[:], other[:]) < 0 }

func (r release) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

func pinsDatabases(version string) bool { return !parseRelease(version).before(release{9, 1}) }

// patchedReleases returns, for each series, the first release without any memory-safety fault that Valkey's
// release notes mention. The files in deploy/ use the first of them.
func patchedReleases() []release { return []release{{9, 1, 5}, {9, 2, 2}} }

// adviseUpgrade names a version of Valkey that has known memory-safety faults.
func adviseUpgrade(addr, version string, advisories *Findings) {
	running := parseRelease(version)
	for _, patched := range patchedReleases() {
		if running[0] == patched[0] && running[1] == patched[1] && running.before(patched) {
			advisories.add(addr, "Valkey %s has known memory-safety faults, such as CVE-2026-125940 in RESTORE; upgrade it to %s or later", running, patched)
		}
	}
}

// checkAge refuses a server that is too old to be of use even for an import.
// Valkey gives a redis_version too.
func (n Node) checkAge() error {
	if n.redisVersion != "" && parseRelease(n.redisVersion).before(release{7}) {
		return addrsProblem("the server is Redis %.20s; %s", n.redisVersion, upgradeAdvice)
	}
	return nil
}

func (n Node) product() string {
	if n.Version == "" {
		return "not Valkey"
	}
	return "Valkey " + n.Version
}
