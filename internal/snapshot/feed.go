package snapshot

import "time"

// A gateway follows the registry by long polling:
//
//	GET FeedPath?gateway=ID&applied=VERSION&name=NAME
//	Authorization: Bearer GATEWAY-TOKEN
//
// tenantd answers 200 with a Snapshot as soon as its version differs from
// VERSION, or 304 after FeedHold. VERSION is 0 until the gateway has applied a
// snapshot. Each poll is also the gateway's word that it is connected and
// serves VERSION, which is what a write to the registry waits for. ID is
// chosen by the gateway and differs for every process. NAME is optional, and tells
// people where it runs.
const (
	FeedPath         = "/internal/v1/snapshot"
	FeedGatewayParam = "gateway"
	FeedAppliedParam = "applied"
	FeedNameParam    = "name"
	FeedHold         = 20 * time.Second
)
