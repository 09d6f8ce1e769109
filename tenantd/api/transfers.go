package api

import (
	"context"
	"net/http"
)

// TransferKind is the direction of a transfer.
type TransferKind string

// These are the kinds of transfer.
const (
	TransferExport TransferKind = "export"
	TransferImport TransferKind = "import"
)

// TransferOutcome is how a transfer ended.
type TransferOutcome string

// These are the outcomes of a transfer.
const (
	TransferDone        TransferOutcome = "done"
	TransferFailed      TransferOutcome = "failed"
	TransferInterrupted TransferOutcome = "interrupted"
)

// NewTransfer announces an export or an import. The caller moves the data itself, through a gateway.
type NewTransfer struct {
	Kind          TransferKind `json:"kind" enum:"export,import"`
	Location      string       `json:"location,omitempty" doc:"The file or the server, for the audit log. A URL may have no user or password."`
	Replace       bool         `json:"replace,omitempty" doc:"The import overwrites keys that exist."`
	AllowEviction bool         `json:"allow_eviction,omitempty" doc:"The import may have keys evicted. An adopted server that evicts by itself needs this."`
}

// Transfer is an export or an import that is under way. It is stored only as its credential,
// whose id starts with its kind. Gateways know it by that too.
type Transfer struct {
	ID         string           `json:"id"`
	Credential IssuedCredential `json:"credential" doc:"Read-only for an export. It expires unless the transfer is renewed."`
	Tenant     Tenant           `json:"tenant"`
}

// TransferResult is what the caller reports at the end. It has no free text, since
// an error can name keys and the audit log is shown to viewers.
type TransferResult struct {
	Outcome TransferOutcome `json:"outcome" enum:"done,failed,interrupted"`
	Keys    int64           `json:"keys,omitempty" doc:"Those that were copied."`
	Bytes   int64           `json:"bytes,omitempty"`
}

// These operations have a method of the same name on Client.
var (
	StartTransfer = Operation{
		Route: "POST /v1/tenants/{name}/transfers", Summary: "Start transfer", Status: http.StatusCreated, Role: RoleMember,
		Action:      "data.transfer",
		Description: "It gives a short-lived credential, with which the caller copies the keys through a gateway.",
	}
	RenewTransfer = Operation{
		Route: "POST /v1/tenants/{name}/transfers/{id}/renew", Summary: "Renew transfer", Status: http.StatusNoContent, Role: RoleMember,
		Action:      "data.transfer",
		Description: "Its credential then works for another 90 s.",
	}
	EndTransfer = Operation{
		Route: "POST /v1/tenants/{name}/transfers/{id}/end", Summary: "End transfer", Status: http.StatusNoContent, Role: RoleMember,
		Action:      "data.transfer",
		Description: "Its outcome is audited, and its credential is revoked.",
	}
)

// StartTransfer records the start of an export or an import, and issues its credential.
func (c Client) StartTransfer(ctx context.Context, tenant string, request NewTransfer) (Transfer, error) {
	return call[Transfer](ctx, c, StartTransfer.at(tenant), request)
}

// RenewTransfer puts off the expiry of a transfer's credential.
func (c Client) RenewTransfer(ctx context.Context, tenant, id string) error {
	return c.send(ctx, RenewTransfer.at(tenant, id), nil, nil)
}

// EndTransfer records how a transfer ended, and revokes its credential.
func (c Client) EndTransfer(ctx context.Context, tenant, id string, result TransferResult) error {
	return c.send(ctx, EndTransfer.at(tenant, id), result, nil)
}
