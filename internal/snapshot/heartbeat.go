package snapshot

import "time"

// A gateway that serves a snapshot sends a Heartbeat as JSON, every HeartbeatEvery:
//
//	POST HeartbeatPath
//	Authorization: Bearer GATEWAY-TOKEN
//
// tenantd answers 204. Heartbeats only tell people what is wrong: nothing is decided by them.
const (
	HeartbeatPath  = "/internal/v1/heartbeat"
	HeartbeatEvery = 2 * time.Second
)

// Heartbeat says that a gateway is alive.
type Heartbeat struct {
	// Gateway, Name and Pool are as in its polls.
	Gateway string `json:"gateway"`
	Name    string `json:"name"`
	Pool    string `json:"pool"`
	// Draining says that it has been told to stop, so that it will not be missed.
	Draining bool `json:"draining,omitempty"`
	Obstacles
}

// Obstacles are what keeps one gateway from serving.
type Obstacles struct {
	// Unreachable has, by cluster, the primaries whose breaker is open.
	Unreachable map[string][]string `json:"unreachable,omitempty"`
	// Unserved are the tenants whose entries in the snapshot it cannot use.
	Unserved []TenantID `json:"unserved,omitempty"`
}
