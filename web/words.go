package web

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"example.com/leasehold/internal/units"
)

// labels has the forms' label for each field that a message of the service can name.
// A test compares it with the forms.
var labels = map[string]string{
	"addrs": "Addresses", "sentinel.name": "Monitored name", "sentinel.username": "Sentinels' user", "sentinel.password": "Sentinels' password",
	"max_tenants": "Most tenants", "memory_bytes": "Memory", "burst_memory_bytes": "Burst memory", "ops_per_second": "Operations a second",
	"timeout_ms": "Timeout", "partial_reads": "MGET, with a node down", "read_from": "Read from", "hot_key_ops_per_second": "Limit for one key",
	"max_command_ms": "Time limit of a command", "script_memory_bytes": "Memory limit of a script", "notify_keyspace_events": "Keyspace notifications",
	"hot_key_cache": "Cache hot keys in the gateways", "split_transactions": "Split transactions", "cluster_api": "Serve clients in cluster mode",
	"keys_per_second": "Keys a second", "pause_limit_ms": "Pause limit", "soak_seconds": "Soak", "idle_limit_seconds": "Idle limit",
}

// evictions are the options of the input for policy.eviction, as Among takes them.
func evictions() []string {
	return []string{"lru=Evict idle keys", "volatile-lru=Evict expiring keys", "none=Refuse writes"}
}

// quoteLabel puts a label in quotation marks, for use in a sentence.
func quoteLabel(label string) string { return "“" + label + "”" }

func labelOf(field string) string {
	last := field[strings.LastIndex(field, ".")+1:]
	return cmp.Or(labels[field], labels[last], strings.ReplaceAll(last, "_", " "))
}

// rewordings turn the API's terms into the forms'. Each is given the parts that its pattern captures.
var rewordings = []struct {
	pattern *regexp.Regexp
	replace func(parts []string) string
}{
	{regexp.MustCompile(`(eviction(?: policy)?(?: is)?) (volatile-lru|lru|none)\b`), func(parts []string) string {
		for _, o := range (input{}).AmongAll(evictions()).Options {
			if o.Value == parts[2] {
				return parts[1] + " " + quoteLabel(o.Label)
			}
		}
		return parts[0]
	}},
	{regexp.MustCompile(`with memory_bytes (\d+)`), func(parts []string) string {
		bytes, _ := strconv.ParseInt(parts[1], 10, 64) // The pattern matched digits.
		return "that is planned for " + units.ExactSize(bytes) + ", under Rebalance"
	}},
	{regexp.MustCompile(` \(\d+ bytes\)`), func([]string) string { return "" }},
	{regexp.MustCompile(`\bforce \(--force\)`), func([]string) string { return quoteLabel("Force") }},
	{regexp.MustCompile(`\bturn tls\b`), func([]string) string { return "turn " + quoteLabel("Reach the nodes over TLS") }},
	{regexp.MustCompile(`if this request repeats an earlier one, give it a new idempotency key`), func([]string) string { return "send this form to create it anew" }},
	{regexp.MustCompile(`context deadline exceeded`), func([]string) string { return "no answer in time" }},
	{regexp.MustCompile(`\bdual_write\b`), func([]string) string { return "dual write" }},
	{regexp.MustCompile(`\b(?:repeat this )?with accept_loss\b`), func(parts []string) string {
		return strings.TrimSuffix(parts[0], "with accept_loss") + "and accept the loss"
	}},
	{regexp.MustCompile(`(?:quota\.|policy\.|budget\.)?([\w-]+(?:\.\w+)?)`), func(parts []string) string {
		if label, found := labels[parts[1]]; found {
			return quoteLabel(label)
		}
		return parts[0]
	}},
}

// quotation splits a message into the quoted parts, which are the user's own text, and the parts between them.
var quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[^"]+`)

// reword puts a message of the service in the words that the forms use.
func reword(message string) string {
	return quotation.ReplaceAllStringFunc(message, func(part string) string {
		if strings.HasPrefix(part, `"`) {
			return part
		}
		for _, r := range rewordings {
			part = r.pattern.ReplaceAllStringFunc(part, func(found string) string { return r.replace(r.pattern.FindStringSubmatch(found)) })
		}
		return part
	})
}
