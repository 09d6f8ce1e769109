package data_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// slowly has a transfer of a tenant with the default quotas take 500 operations a second.
const slowly = "--rate-percent=1"

func (tn *tenant) keys() int {
	tn.t.Helper()
	keys, err := strconv.Atoi(tn.Do("DBSIZE").Text)
	devtest.Check(tn.t, err)
	return keys
}

func (tn *tenant) awaitKeys(least int) {
	tn.t.Helper()
	devtest.Eventually(tn.t, func() error {
		if keys := tn.keys(); keys < least {
			return fmt.Errorf("the tenant has %d keys, want %d", keys, least)
		}
		return nil
	})
}

func TestAnInterruptedTransferCleansUpAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	addStrings(t, source.Conn, "k", 10_000, 10)
	path := source.save()
	importing := tn.start("import", path, slowly)
	tn.awaitKeys(200)
	devtest.Check(t, importing.Process.Signal(os.Interrupt))
	importing.failure("interrupted", "Run the command again")
	if report := tn.data("import", path); report.Kept < 200 || report.Kept+report.Keys != 10_000 {
		t.Errorf("the second run: %+v", report)
	}
	tn.Want(":10000", "DBSIZE")

	path = writeFile(t, []byte("the last backup"))
	exporting := tn.start("export", path, slowly)
	devtest.Equal(t, "read-only", tn.awaitTransfer().ReadOnly, true)
	devtest.Check(t, exporting.Process.Signal(syscall.SIGTERM))
	exporting.failure("interrupted")
	onlyFile(t, path, "the last backup")
	devtest.Equal(t, "credentials", len(tn.credentials()), 1)
	mentions(t, tn.audited(), "data.import_end failed", "data.export_end failed", "outcome:interrupted")
}

func TestAnInterruptedImportLeavesNoPartOfALargeKey(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{BytesPerSecond: new(int64(10 * mib))}})
	addList(t, source.Conn, "large", 400)
	importing := tn.start("import", source.url(), slowly)
	tn.awaitKeys(1)
	tn.Want(":0", "EXISTS", "large")
	devtest.Check(t, importing.Process.Signal(os.Interrupt))
	importing.failure("interrupted")
	tn.Want(":0", "DBSIZE")
}

func TestALargeKeyThatLosesItsStartIsBegunAgain(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{BytesPerSecond: new(int64(mib))}})
	addList(t, source.Conn, "large", 150)
	importing := tn.start("import", source.url(), "--json")
	tn.awaitKeys(1)
	tn.Want("+OK", "FLUSHALL")
	devtest.Equal(t, "imported", importing.report().Keys, 1)
	same(t, "the tenant", view{}.contents(t, tn.Conn), view{}.contents(t, source.Conn))
}

func TestARunningTransferIsRenewedAndRevokingItsCredentialEndsIt(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	addStrings(t, source.Conn, "k", 40_000, 1)
	importing := tn.start("import", source.url(), slowly)
	first := tn.awaitTransfer()
	if left := time.Until(*first.ExpiresAt); left > 90*time.Second {
		t.Errorf("the credential would outlast a killed import by %v", left)
	}
	devtest.Eventually(t, func() error {
		if !tn.awaitTransfer().ExpiresAt.After(*first.ExpiresAt) {
			return errors.New("the credential has not been renewed")
		}
		return nil
	})
	devtest.Check(t, tn.stack.API.RevokeCredential(t.Context(), tn.Name, first.ID))
	importing.failure("revoked")
}

func TestOnlyATransfersCredentialCanBeRenewedOrEnded(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{})
	post := func(path string, body, answer any) int {
		return api.Status(tn.stack.API.Do(t.Context(), http.MethodPost, "/v1/tenants/"+tn.Name+path, body, answer))
	}
	done := api.TransferResult{Outcome: api.TransferDone}
	devtest.Equal(t, "renewing another credential", post("/transfers/"+tn.Credential.ID+"/renew", nil, nil), http.StatusNotFound)
	devtest.Equal(t, "ending it", post("/transfers/"+tn.Credential.ID+"/end", done, nil), http.StatusNotFound)
	devtest.Equal(t, "a password in the location", post("/transfers", api.NewTransfer{Kind: api.TransferImport, Location: "redis://:secret@127.0.0.1:1"}, nil), http.StatusUnprocessableEntity)

	var started api.Transfer
	devtest.Equal(t, "starting", post("/transfers", api.NewTransfer{Kind: api.TransferExport}, &started), 0)
	reader := wire.SignIn(t, tn.stack.Gateways[0].Addr, api.IssuedCredential{Credential: api.Credential{Username: tn.Name}, Secret: started.Credential.Secret}, 2)
	reader.Want("-NOPERM...", "SET", "k", "v")
	devtest.Equal(t, "rotating", post("/credentials/"+started.ID+"/rotate", nil, nil), http.StatusConflict)
	devtest.Equal(t, "ending", post("/transfers/"+started.ID+"/end", done, nil), 0)
	reader.WantClosed()
	devtest.Equal(t, "renewing afterwards", post("/transfers/"+started.ID+"/renew", nil, nil), http.StatusNotFound)
}
