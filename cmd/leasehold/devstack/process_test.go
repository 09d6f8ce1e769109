package devstack_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestAPausedProcessIsSilentUntilResumed(t *testing.T) {
	t.Parallel()
	node := devtest.PlainValkey(t)
	devtest.Check(t, node.Pause())
	devtest.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if node.Do(ctx, "PING").Error() == nil {
			return errors.New("a paused node answers")
		}
		return nil
	})
	devtest.Check(t, node.Resume())
	devtest.Eventually(t, func() error { return gives(node.Do(t.Context(), "PING"), "PONG") })
}

func TestClosingAHostEndsEvenAPausedProcess(t *testing.T) {
	t.Parallel()
	host := devtest.Host(t)
	postgres, err := host.StartPostgres(t.Context())
	devtest.Check(t, err)
	devtest.Check(t, postgres.Pause())
	devtest.Check(t, host.Close())
	devtest.Check(t, gone(postgres.PID()))
	if postgres.Restart(t.Context()) == nil {
		t.Error("a process was started after its Host closed")
	}
}
