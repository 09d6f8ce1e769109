package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Key is a key's name, which can be any bytes, in a form that JSON can hold.
type Key struct {
	Text     string `json:"key" doc:"The name. Bytes that are not UTF-8 show as U+FFFD."`
	Base64   []byte `json:"key_base64,omitempty" doc:"The exact name, given only where it is not UTF-8."`
	Cut      bool   `json:"key_cut,omitempty" doc:"Set where this is only the start of the name: its first 256 bytes, or 128 in a slow command."`
	Database int    `json:"database,omitempty" doc:"The tenant's database that has it. Absent for 0, and for a limit, which holds in all."`
}

// Name returns the key's exact bytes.
func (k Key) Name() string { return cmp.Or(string(k.Base64), k.Text) }

// Spelled returns the name as it is if it can be read and typed so, and otherwise in
// double quotes, with Go's escapes.
func (k Key) Spelled() string {
	key := k.Name()
	quoted := strings.ReplaceAll(strconv.Quote(key), "\ufffd", `\ufffd`)
	switch {
	case k.Cut:
		return quoted + "..."
	case key == "" || key == "-" || strings.Contains(key, " ") || quoted != `"`+key+`"`:
		return quoted
	}
	return key
}

// StoredKey is a key that a tenant holds.
type StoredKey struct {
	Key
	Type  string `json:"type"`
	TTLMS *int64 `json:"ttl_ms,omitempty" doc:"Absent where it does not expire."`
	Bytes int64  `json:"bytes" doc:"Its memory, by sampling."`
}

// KeyPage is some of the keys that match a pattern.
type KeyPage struct {
	Page[StoredKey]
	SearchedPercent int `json:"searched_percent" doc:"About how much of the database has been searched since the first page. 100 only on the last."`
}

// KeyValue is a key and the start of its value.
type KeyValue struct {
	StoredKey
	Length   int64     `json:"length" doc:"In bytes for a string, in entries for a stream, and otherwise in elements."`
	Shown    int64     `json:"shown" doc:"How much of length the elements cover, in the same unit."`
	Note     string    `json:"note,omitempty" doc:"Says what is left out, if anything is."`
	Elements []Element `json:"elements" nullable:"false" doc:"Up to 100, and fewer where they are large: none where they average over 4 MiB. A string has one. A stream has one for each field of its first entries."`
}

// Element is part of a value.
type Element struct {
	Label Excerpt `json:"label,omitzero" doc:"A list's index, a hash's field, a score, or a stream entry's id and field."`
	Value Excerpt `json:"value"`
}

// Excerpt is some bytes, in a form that JSON can hold.
type Excerpt struct {
	Text   string `json:"text" doc:"Bytes that are not UTF-8 show as U+FFFD."`
	Base64 []byte `json:"base64,omitempty" doc:"The exact bytes, given only where they are not UTF-8."`
	Cut    bool   `json:"cut,omitempty" doc:"Set where this is only the start."`
}

// AsKey returns the text as a key's name, which has the methods that show it.
func (e Excerpt) AsKey() Key { return Key{Text: e.Text, Base64: e.Base64, Cut: e.Cut} }

// KeyLimit throttles one key across all gateways.
type KeyLimit struct {
	Key
	OpsPerSecond int64 `json:"ops_per_second"`
}

// NewKeyLimit asks for a key limit. It names the key in one of two ways.
type NewKeyLimit struct {
	Key          *string `json:"key,omitempty" doc:"The key's name, of up to 1,024 bytes. The limit holds across all gateways and databases, in place of policy.hot_key_ops_per_second."`
	KeyBase64    *string `json:"key_base64,omitempty" doc:"In place of key, for a name that is not UTF-8."`
	OpsPerSecond int64   `json:"ops_per_second" doc:"0 refuses every command on the key."`
}

// HotKey is a key with a large part of a tenant's traffic.
type HotKey struct {
	Key
	OpsPerSecond   float64 `json:"ops_per_second" doc:"What clients offer, throttled or not."`
	BytesPerSecond float64 `json:"bytes_per_second"`
}

// Heat is a measure by which keys are hot.
type Heat string

// ByBytes ranks keys by their traffic. Any other measure ranks them by operations.
const ByBytes Heat = "bytes"

// BigKey is one of a tenant's biggest keys.
type BigKey struct {
	Key
	Bytes      int64     `json:"bytes"`
	MeasuredAt time.Time `json:"measured_at"`
}

// HotKeysRequest says how to rank hot keys.
type HotKeysRequest struct {
	By Heat `query:"by" enum:"ops,bytes" default:"ops"`
}

// KeysRequest selects the keys to list.
type KeysRequest struct {
	Database int    `query:"database" doc:"Which of the tenant's databases. 0 by default."`
	Match    string `query:"match" doc:"A pattern, as for SCAN, of up to 256 bytes and four stars."`
	Cursor   string `query:"cursor" doc:"The next of the page before."`
}

// ValueRequest names the key to read.
type ValueRequest struct {
	Database int    `query:"database" doc:"Which of the tenant's databases. 0 by default."`
	Key      string `query:"key" doc:"The key's bytes, percent-encoded."`
}

// KeyRequest names the key of a limit.
type KeyRequest struct {
	Key string `query:"key" doc:"The key's bytes, percent-encoded."`
}

// These operations have a method of the same name on Client.
var (
	ListHotKeys = Operation{
		Route: "GET /v1/tenants/{name}/hot-keys", Summary: "List hot keys", Status: http.StatusOK, Role: RoleMember,
		Description: "It lists the keys that had 1% or more of the tenant's operations or bytes in the last 5 s, hottest first.",
	}
	ListBigKeys = Operation{
		Route: "GET /v1/tenants/{name}/big-keys", Summary: "List big keys", Status: http.StatusOK, Role: RoleMember,
		Description: "It lists up to 32 keys from the latest measurement of memory, biggest first.",
	}
	ListKeys = Operation{
		Route: "GET /v1/tenants/{name}/keys", Summary: "List keys", Status: http.StatusOK, Role: RoleMember,
		Description: "The keys come in no order. It searches until it has about 50, or for 5 s, so a page can be empty and still have a next.",
	}
	GetValue = Operation{
		Route: "GET /v1/tenants/{name}/keys/value", Summary: "Get value", Status: http.StatusOK, Role: RoleMember,
		Description: "It gives up to 100 of a key's elements and the first 4 KiB of each, read as the tenant's read-only user.",
	}
	SetKeyLimit = Operation{
		Route: "PUT /v1/tenants/{name}/key-limits", Summary: "Set key limit", Status: http.StatusOK, Role: RoleMember,
		Action:      "key_limit.set",
		Description: "It replaces any limit that the key has. A tenant can have 64.",
	}
	ListKeyLimits = Operation{
		Route: "GET /v1/tenants/{name}/key-limits", Summary: "List key limits", Status: http.StatusOK, Role: RoleMember,
	}
	DeleteKeyLimit = Operation{
		Route: "DELETE /v1/tenants/{name}/key-limits", Summary: "Delete key limit", Status: http.StatusNoContent, Role: RoleMember,
		Action: "key_limit.delete",
	}
)

// ListHotKeys lists the keys that have a large part of a tenant's traffic now, hottest first.
func (c Client) ListHotKeys(ctx context.Context, tenant string, request HotKeysRequest) (Page[HotKey], error) {
	return call[Page[HotKey]](ctx, c, ListHotKeys.at(tenant).with(request), nil)
}

// ListBigKeys lists a tenant's biggest keys, biggest first.
func (c Client) ListBigKeys(ctx context.Context, tenant string) (Page[BigKey], error) {
	return call[Page[BigKey]](ctx, c, ListBigKeys.at(tenant), nil)
}

// ListKeys lists some of a tenant's keys, in no order.
func (c Client) ListKeys(ctx context.Context, tenant string, request KeysRequest) (KeyPage, error) {
	return call[KeyPage](ctx, c, ListKeys.at(tenant).with(request), nil)
}

// GetValue returns a key and the start of its value.
func (c Client) GetValue(ctx context.Context, tenant string, request ValueRequest) (KeyValue, error) {
	return call[KeyValue](ctx, c, GetValue.at(tenant).with(request), nil)
}

// SetKeyLimit throttles a key, in place of any limit that it has.
func (c Client) SetKeyLimit(ctx context.Context, tenant string, request NewKeyLimit) (KeyLimit, error) {
	return call[KeyLimit](ctx, c, SetKeyLimit.at(tenant), request)
}

// ListKeyLimits lists a tenant's key limits.
func (c Client) ListKeyLimits(ctx context.Context, tenant string) (Page[KeyLimit], error) {
	return call[Page[KeyLimit]](ctx, c, ListKeyLimits.at(tenant), nil)
}

// DeleteKeyLimit lifts the limit on a key.
func (c Client) DeleteKeyLimit(ctx context.Context, tenant string, request KeyRequest) error {
	return c.send(ctx, DeleteKeyLimit.at(tenant).with(request), nil, nil)
}
