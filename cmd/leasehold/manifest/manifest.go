// Package manifest reads the YAML file of `leasehold apply`, and plans the requests that
// make the registry match it. It does no I/O. Every problem that can be known beforehand is
// reported with its line, and all of them at once.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 4 << 20

// File is what should exist. A field that it does not give is left alone.
type File struct {
	teams   []team
	tenants []tenant
	// listsTenants is false if the file has no key "tenants".
	listsTenants bool
}

type team struct {
	fieldLines
	name  string
	patch api.TeamPatch
	// members is nil if the team has no key "members", and its members are then left alone.
	members []member
}

type member struct {
	fieldLines
	api.NewMember
}

type tenant struct {
	fieldLines
	name, team string
	purpose    api.Purpose
	mode       snapshot.Mode
	clusters   []string
	patch      api.TenantPatch
}

// Parse reads a file of one or more YAML documents. Its error is of the type Problems.
func Parse(text []byte) (File, error) {
	var file File
	r := &reader{}
	if len(text) > MaxBytes {
		return file, Problems{{0, "the file is larger than " + units.ExactSize(MaxBytes)}}
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return file, Problems{locateSyntaxError(text, err)}
		}
		if r.checkKeyCounts(&document) {
			r.object(document.Content[0], fieldLines{}, "", fields{
				"teams": r.each(func(n *yaml.Node) { file.teams = append(file.teams, r.team(n)) }),
				"tenants": func(path string, list *yaml.Node) {
					file.listsTenants = true
					r.each(func(n *yaml.Node) { file.tenants = append(file.tenants, r.tenant(n)) })(path, list)
				},
			})
		}
	}
	if len(r.problems)+len(file.teams)+len(file.tenants) == 0 {
		r.problems.add(0, "the file has no teams and no tenants")
	}
	unique(&r.problems, "team", file.teams, func(t team) (string, fieldLines) { return t.name, t.fieldLines })
	unique(&r.problems, "tenant", file.tenants, func(t tenant) (string, fieldLines) { return t.name, t.fieldLines })
	return file, r.problems.err()
}

func (r *reader) team(node *yaml.Node) team {
	t := team{fieldLines: linesOf(node)}
	limit := func(into *api.Limit, parse func(string) (int64, error)) field {
		return value(r, into, func(text string) (api.Limit, error) {
			n, err := units.ParseLimit(text, parse)
			return api.Limit{Given: true, Value: n}, err
		})
	}
	members := r.each(func(n *yaml.Node) { t.members = append(t.members, r.member(n)) })
	r.object(node, t.fieldLines, "", fields{
		"name":        value(r, &t.name, word[string]),
		"description": optional(r, &t.patch.Description, line),
		"budget": r.nested(t.fieldLines, fields{
			"memory_bytes":   limit(&t.patch.Budget.MemoryBytes, units.ParseSize),
			"ops_per_second": limit(&t.patch.Budget.OpsPerSecond, units.ParseCount),
		}),
		"members": func(path string, n *yaml.Node) {
			t.members = []member{}
			members(path, n)
		},
	})
	r.check(t.fieldLines, check.NewTeam(t.request()))
	unique(&r.problems, "member", t.members, func(m member) (string, fieldLines) { return memberName(m.NewMember), m.fieldLines })
	return t
}

func (t team) request() api.NewTeam {
	budget := api.Budget{MemoryBytes: t.patch.Budget.MemoryBytes.Value, OpsPerSecond: t.patch.Budget.OpsPerSecond.Value}
	return api.NewTeam{Name: t.name, Description: *cmp.Or(t.patch.Description, new("")), Budget: budget}
}

func (r *reader) member(node *yaml.Node) member {
	m := member{fieldLines: linesOf(node)}
	r.object(node, m.fieldLines, "", fields{
		"email": value(r, &m.Email, word[string]), "group": value(r, &m.Group, line), "role": value(r, &m.Role, word[api.Role]),
	})
	r.check(m.fieldLines, check.NewMember(m.NewMember))
	return m
}

func memberName(m api.NewMember) string {
	if m.Group != "" {
		return "group " + m.Group
	}
	return m.Email
}

func (r *reader) tenant(node *yaml.Node) tenant {
	t := tenant{fieldLines: linesOf(node)}
	quota, policy := &t.patch.Quota, &t.patch.Policy
	r.object(node, t.fieldLines, "", fields{
		"name":        value(r, &t.name, word[string]),
		"team":        value(r, &t.team, word[string]),
		"description": optional(r, &t.patch.Description, line),
		"purpose":     value(r, &t.purpose, word[api.Purpose]),
		"mode":        value(r, &t.mode, word[snapshot.Mode]),
		"clusters": r.each(func(n *yaml.Node) {
			t.clusters = append(t.clusters, "")
			value(r, &t.clusters[len(t.clusters)-1], word[string])("clusters", n)
		}),
		"quota": r.nested(t.fieldLines, fields{
			"memory_bytes":       optional(r, &quota.MemoryBytes, units.ParseSize),
			"burst_memory_bytes": optional(r, &quota.BurstMemoryBytes, units.ParseSize),
			"ops_per_second":     optional(r, &quota.OpsPerSecond, units.ParseCount),
			"bytes_per_second":   optional(r, &quota.BytesPerSecond, units.ParseSize),
			"connections":        optional(r, &quota.Connections, units.ParseCount),
			"databases":          optional(r, &quota.Databases, units.ParseCount),
		}),
		"policy": r.nested(t.fieldLines, fields{
			"eviction":               optional(r, &policy.Eviction, word[snapshot.Eviction]),
			"timeout_ms":             optional(r, &policy.TimeoutMS, milliseconds),
			"partial_reads":          optional(r, &policy.PartialReads, word[snapshot.PartialReads]),
			"split_transactions":     optional(r, &policy.SplitTransactions, boolean),
			"scripts":                optional(r, &policy.Scripts, boolean),
			"hot_key_cache":          optional(r, &policy.HotKeyCache, boolean),
			"hot_key_ops_per_second": optional(r, &policy.HotKeyOpsPerSecond, units.ParseCount),
			"read_from":              optional(r, &policy.ReadFrom, word[snapshot.ReadFrom]),
			"max_command_ms":         optional(r, &policy.MaxCommandMS, milliseconds),
			"script_memory_bytes":    optional(r, &policy.ScriptMemoryBytes, units.ParseSize),
			"cluster_api":            optional(r, &policy.ClusterAPI, boolean),
			"notify_keyspace_events": optional(r, &policy.NotifyKeyspaceEvents, eventLetters),
		}),
	})
	request := t.request()
	if request.Quota.MemoryBytes == nil {
		request.Quota.BurstMemoryBytes = nil // Plan checks it, against the memory quota that the tenant has.
	}
	_, err := check.Preview(request)
	r.check(t.fieldLines, err)
	return t
}

func (t tenant) request() api.NewTenant {
	return api.NewTenant{
		Name: t.name, Team: t.team, Description: *cmp.Or(t.patch.Description, new("")), Purpose: t.purpose, Mode: t.mode, Clusters: t.clusters,
		Quota: t.patch.Quota, Policy: t.patch.Policy,
	}
}

func unique[T any](problems *Problems, what string, entries []T, identify func(T) (string, fieldLines)) {
	first := map[string]int{}
	for _, entry := range entries {
		name, at := identify(entry)
		if line, seen := first[name]; seen && name != "" {
			problems.add(at.line(""), "%s %.80q is on line %d already", what, name, line)
		} else {
			first[name] = at.line("")
		}
	}
}

// eventLetters puts the letters of notify_keyspace_events in the order in which tenantd stores them, or every plan would
// show a change. Their case matters.
func eventLetters(text string) (string, error) {
	return string(engine.Events(strings.TrimSpace(text)).Canonical()), nil
}
