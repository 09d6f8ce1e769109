// Package usage defines what gateways tell tenantd about tenants' traffic. No
// quota depends on it: a report that is lost leaves only a gap in the history.
package usage

import (
	"math/bits"
	"time"

	"example.com/leasehold/internal/snapshot"
)

// A gateway sends a Report as JSON, every ReportEvery while it has any news:
//
//	POST ReportPath
//	Authorization: Bearer GATEWAY-TOKEN
//
// tenantd answers 204. A report that may have arrived is sent again unchanged,
// to any tenantd, before the next is made.
const (
	ReportPath  = "/internal/v1/usage"
	ReportEvery = time.Second
	// RemindEvery is how often a tenant that has only idle connections is reported.
	RemindEvery = 20 * time.Second
	// MaxPause bounds a Tenant's Pause.
	MaxPause = 15 * ReportEvery
	// MaxTenants is the most tenants in one report. More take several.
	MaxTenants = 200
	// MaxKeys is the most hot keys, and big keys, of a tenant in one report.
	MaxKeys = 32
	// MaxNodes is the most entries of Nodes for a tenant in one report.
	MaxNodes = 32
	// MaxKeyBytes is the most of a key's name that is reported.
	MaxKeyBytes = 256
	// MaxCrossTag is the most entries of CrossTag for a tenant in one report. Fewer commands than that take several keys.
	MaxCrossTag = 128
)

// Report is one gateway's news.
type Report struct {
	// Gateway is as in the snapshot feed. Serial rises with each of its reports.
	Gateway string   `json:"gateway"`
	Serial  int64    `json:"serial"`
	Tenants []Tenant `json:"tenants"`
}

// Tenant is what one gateway saw of one tenant.
type Tenant struct {
	ID snapshot.TenantID `json:"id"`
	// Counts are for the Seconds that ended when the report was made, and
	// hold nothing that an earlier report did.
	Counts  Counts  `json:"counts"`
	Seconds float64 `json:"seconds"`
	// Pause is how many seconds later than usual the gateway will next report this tenant.
	Pause float64 `json:"pause,omitempty"`
	// Connections are those open now.
	Connections int64 `json:"connections"`
	// Memory is nil unless this gateway has metered the tenant since its last report.
	Memory *Memory `json:"memory,omitempty"`
	// Curve is nil unless this gateway merges the tenant's samples, and has a new estimate.
	Curve *Curve `json:"curve,omitempty"`
	// HotKeys are those that stand out on this gateway now.
	HotKeys  []HotKey  `json:"hot_keys,omitempty"`
	Runaways []Runaway `json:"runaways,omitempty"`
	// Nodes divides Counts.NodeMicros among the nodes. It has the MaxNodes that got most.
	Nodes []NodeTime `json:"nodes,omitempty"`
	// Mirror is for the same Seconds as Counts.
	Mirror Mirror `json:"mirror,omitzero"`
	// Credentials are the IDs of those with which a client is signed in, or has been
	// since the last report.
	Credentials []string   `json:"credentials,omitempty"`
	Refused     []Refused  `json:"refused,omitempty"`
	CrossTag    []CrossTag `json:"cross_tag,omitempty"`
	// ByCommand is for the same Seconds as Counts.
	ByCommand []CommandCounts `json:"by_command,omitempty"`
	Slow      []Slow          `json:"slow,omitempty"`
	Flushes   []Flush         `json:"flushes,omitempty"`
	// MoreFlushes counts those that the gateway had no room to describe.
	MoreFlushes int64 `json:"more_flushes,omitempty"`
}

// CrossTag is the times, since the last report, that a tenant in mode single sent a
// command which a sharded one would have been refused with CROSSSLOT.
type CrossTag struct {
	Command string `json:"command"`
	// Splittable says that the policy split_transactions would allow it.
	Splittable bool  `json:"splittable,omitempty"`
	Count      int64 `json:"count"`
}

// Mirror is how well the follower of a migration with the strategy ttl has kept up.
type Mirror struct {
	// Reads counts the sampled reads that found their key, and Differing those of
	// them that the follower would have answered otherwise.
	Reads     int64 `json:"reads,omitempty"`
	Differing int64 `json:"differing,omitempty"`
	// Failed counts the writes that may not have reached the follower.
	Failed int64 `json:"failed,omitempty"`
}

// Counts add up over time and over gateways.
type Counts struct {
	// Operations are as the quota counts them, without those refused.
	Operations    int64 `json:"operations,omitempty"`
	ReceivedBytes int64 `json:"received_bytes,omitempty"`
	SentBytes     int64 `json:"sent_bytes,omitempty"`
	// Hits and Misses count the values that reads found, and did not find.
	Hits      int64     `json:"hits,omitempty"`
	Misses    int64     `json:"misses,omitempty"`
	Evictions int64     `json:"evictions,omitempty"`
	Latency   Latencies `json:"latency,omitzero"`
	// Commands are those that clients sent, whatever became of them.
	Commands int64 `json:"commands,omitempty"`
	// Errors counts the commands that failed, wholly or in part, and the connections that were refused or closed for
	// a limit. Waits counts the commands that were held up, for WaitMicros in all.
	Errors     ByReason `json:"errors,omitzero"`
	Waits      ByReason `json:"waits,omitzero"`
	WaitMicros ByReason `json:"wait_micros,omitzero"`
	// NodeMicros is node time: the microseconds for which nodes ran the tenant's scripts,
	// transactions and commands that can be slow, and the gateway's own work for it.
	NodeMicros int64 `json:"node_micros,omitempty"`
	// Client is the applications' own view.
	Client ClientCounts `json:"client,omitzero"`
}

// Add adds other to c, or with a sign of -1 takes it away.
func (c *Counts) Add(other *Counts, sign int64) {
	c.Operations += sign * other.Operations
	c.ReceivedBytes += sign * other.ReceivedBytes
	c.SentBytes += sign * other.SentBytes
	c.Hits += sign * other.Hits
	c.Misses += sign * other.Misses
	c.Evictions += sign * other.Evictions
	c.NodeMicros += sign * other.NodeMicros
	c.Commands += sign * other.Commands
	for i := range other.Errors {
		c.Errors[i] += sign * other.Errors[i]
		c.Waits[i] += sign * other.Waits[i]
		c.WaitMicros[i] += sign * other.WaitMicros[i]
	}
	for i, n := range other.Latency {
		c.Latency[i] += sign * n
	}
	for i, n := range other.Client {
		c.Client[i] += sign * n
	}
}

// Memory is one reading of a tenant's whole keyspace.
type Memory struct {
	Bytes      int64     `json:"bytes"`
	Keys       int64     `json:"keys"`
	MeasuredAt time.Time `json:"measured_at"`
	// BorrowedBytes is the part of Bytes that is in borrowed memory, and UnevictableBytes
	// the part that the tenant's policy would not evict.
	BorrowedBytes    int64 `json:"borrowed_bytes,omitempty"`
	UnevictableBytes int64 `json:"unevictable_bytes,omitempty"`
	// Fullest has, for each of the tenant's clusters, its bytes on the node
	// where it has most, without those that are borrowed.
	Fullest []NodeUse `json:"fullest,omitempty"`
	// BigKeys are the biggest that are known, biggest first.
	BigKeys []BigKey `json:"big_keys,omitempty"`
}

// NodeUse is a tenant's memory on one node of a cluster.
type NodeUse struct {
	Cluster string `json:"cluster"`
	Bytes   int64  `json:"bytes"`
}

// Key is a key's name, which can be any bytes.
type Key struct {
	Name []byte `json:"name"`
	// Cut says that Name is only the first MaxKeyBytes.
	Cut bool `json:"cut,omitempty"`
	// Database is the tenant's own number for it.
	Database int `json:"database,omitempty"`
}

// KeyOf returns a key as it is reported.
func KeyOf(database int, name string) Key {
	return Key{Database: database, Name: []byte(name[:min(len(name), MaxKeyBytes)]), Cut: len(name) > MaxKeyBytes}
}

// BigKey is a key that is measured by itself.
type BigKey struct {
	Key
	Bytes int64 `json:"bytes"`
}

// HotKey is a key that has a large part of a tenant's operations or bytes.
// Its rates count what clients offer, throttled or not.
type HotKey struct {
	Key
	OpsPerSecond   float64 `json:"ops_per_second"`
	BytesPerSecond float64 `json:"bytes_per_second"`
}

// NodeTime is a tenant's node time on one node.
type NodeTime struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	Micros  int64  `json:"micros"`
}

// Runaway is a script or a command that kept a node from serving anyone else.
type Runaway struct {
	// SHA is the script's name for the tenant. For a command it is a hash of the
	// command's name and keys, and Command is that name, in lower case.
	SHA     string `json:"sha"`
	Command string `json:"command,omitempty"`
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// Silent says that the node answered nobody while this was under way, not even to
	// refuse a kill. The node may have failed for another reason.
	Silent bool `json:"silent,omitempty"`
	// Killed is false for a script that has written, which Valkey will not kill, and where Silent is true.
	Killed bool      `json:"killed"`
	At     time.Time `json:"at"`
}

// Pause returns for how long after a round of reports one of a tenant's gateways leaves it
// out. So tenantd hears of a tenant a few times a second however many serve it. Pauses end in
// the same rounds, because a report costs as much as 40 of its entries.
func Pause(round, gateways int) time.Duration {
	if gateways < 4 {
		return 0
	}
	every := min(1<<(bits.Len(uint(gateways))-1), int(MaxPause/ReportEvery)+1)
	return time.Duration(every-1-round%every) * ReportEvery
}
