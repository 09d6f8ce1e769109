package survey

import (
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

const (
	advisedDatabases = 1024
	maxBusyMillis    = 1000
	maxBulkBytes     = 64 << 20
)

func settingNames() []string {
	return append(lazyFreeSettings(),
		"maxmemory", "maxmemory-policy", "maxmemory-clients", "maxclients", "databases", "cluster-databases",
		"cluster-require-full-coverage", "aclfile", "busy-reply-threshold", "proto-max-bulk-len", "save", "appendonly",
		engine.NotificationsSetting, engine.SanitizeSetting)
}

// lazyFreeSettings have a node free a big key in the background when it is deleted, expires or is overwritten.
func lazyFreeSettings() []string {
	return []string{"lazyfree-lazy-user-del", "lazyfree-lazy-expire", "lazyfree-lazy-server-del"}
}

// Findings collects problems, and for each the nodes that have it.
type Findings struct {
	found []Problem
	addrs map[Problem][]string
}

// Problem is a reason why a deployment cannot be used. Its text has the remedy.
type Problem struct {
	// Field is the part of a cluster's registration that is at fault, named as in JSON.
	Field, Text string
}

func (p Problem) Error() string { return p.Text }

// addrsProblem returns a problem with the nodes themselves, which is reported against the field addrs.
func addrsProblem(format string, args ...any) Problem {
	return Problem{"addrs", fmt.Sprintf(format, args...)}
}

func (f *Findings) add(addr, format string, args ...any) {
	f.record(addr, addrsProblem(format, args...))
}

func (f *Findings) record(addr string, p Problem) {
	if f.addrs == nil {
		f.addrs = map[Problem][]string{}
	}
	if f.addrs[p] == nil {
		f.found = append(f.found, p)
	}
	f.addrs[p] = append(f.addrs[p], addr)
}

// problems returns each problem once, with its nodes' addresses in front of its text.
func (f *Findings) problems() (list []Problem) {
	const shown = 8
	for _, p := range f.found {
		addrs := slices.Sorted(slices.Values(f.addrs[p]))
		if len(addrs) > shown {
			addrs = append(addrs[:shown], fmt.Sprintf("and %d more", len(addrs)-shown))
		}
		list = append(list, Problem{p.Field, strings.Join(addrs, ", ") + ": " + p.Text})
	}
	return list
}

// List returns the text of each problem, with its nodes' addresses in front.
func (f *Findings) List() (list []string) {
	for _, p := range f.problems() {
		list = append(list, p.Text)
	}
	return list
}

// CheckSettings checks the nodes' settings. A problem would break isolation between
// tenants. A warning makes the cluster smaller, or a stall or a restart worse.
func CheckSettings(nodes []Node, problems, warnings *Findings) {
	mostDatabases := 0
	for _, n := range nodes {
		mostDatabases = max(mostDatabases, n.Databases())
	}
	for _, n := range nodes {
		if !pinsDatabases(n.Version) {
			problems.add(n.Addr, "the server is %s; run Valkey 9.1 or later, which can pin a user to a database", n.product())
		}
		advise := func(to *Findings, setting, value, reason string) {
			to.add(n.Addr, "%s is %q; set it to %s, %s", setting, n.config[setting], value, reason)
		}
		if n.MaxMemory() == 0 {
			advise(problems, "maxmemory", "the memory that the node may use, such as 4gb", "since quotas are reserved from it")
		}
		if n.config["maxmemory-policy"] != "noeviction" {
			advise(problems, "maxmemory-policy", "noeviction", "or the node would evict one tenant's keys for another's")
		}
		if limit := n.config["maxmemory-clients"]; limit == "" || limit == "0" || limit == "0%" {
			advise(problems, "maxmemory-clients", "10%", "or one tenant's unread replies could fill the node")
		}
		if n.Kind == snapshot.KindCluster && n.config["cluster-require-full-coverage"] != "no" {
			advise(problems, "cluster-require-full-coverage", "no", "or one lost shard would stop them all")
		}
		switch advised := fmt.Sprint(max(advisedDatabases, mostDatabases)); {
		case n.Databases() <= snapshot.FirstTenantDatabase:
			advise(problems, n.databasesSetting(), advised, "since every tenant needs a database besides 0 and 1")
		case n.Databases() < mostDatabases:
			advise(problems, n.databasesSetting(), advised, "on every node, since a replica with fewer than its primary cannot sync")
		case n.Databases() < advisedDatabases:
			advise(warnings, n.databasesSetting(), advised, "since every tenant needs a database")
		}
		if n.Kind == snapshot.KindCluster && slices.Contains(n.Occupied, 0) {
			problems.add(n.Addr, "database 0 holds keys; stop what writes them and delete them, since a slot move can put such a write among a tenant's keys; "+
				"meanwhile tenantd withholds CLUSTER MIGRATESLOTS there")
		}
		if n.config["aclfile"] == "" {
			advise(warnings, "aclfile", "a file that the node can write", "or a restarted node serves nobody until tenantd restores its users")
		}
		if n.config["save"] != "" && n.config["appendonly"] != "yes" {
			advise(warnings, "save", `""`, "or turn appendonly on, since a node that starts from a dump serves nobody until tenantd has looked, and then has keys as they were when it saved")
		}
		if n.number("busy-reply-threshold") > maxBusyMillis {
			advise(warnings, "busy-reply-threshold", fmt.Sprint(maxBusyMillis, " or less"), "since a runaway script cannot be killed sooner")
		}
		if n.clients > n.number("maxclients")/5*4 {
			advise(warnings, "maxclients", "more, or serve its tenants from smaller pools of gateways", "since over four fifths are connected")
		}
		if n.number("proto-max-bulk-len") > maxBulkBytes {
			advise(warnings, "proto-max-bulk-len", "64mb or less", "since it bounds how long one command can stall the node")
		}
		// This is only a warning, since tenantd makes the setting or else denies tenants RESTORE.
		if !engine.Sanitizes(n.config) {
			advise(warnings, engine.SanitizeSetting, engine.SanitizeClients,
				"since a damaged RESTORE can crash the node; tenantd tries to set it until the next restart, and denies tenants RESTORE there meanwhile")
		}
		for _, setting := range lazyFreeSettings() {
			if n.config[setting] == "no" {
				advise(warnings, setting, "yes", "or freeing one big key stalls the node")
			}
		}
	}
}
