//go:build clients

package clients

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"example.com/leasehold/internal/snapshot"
)

func TestProgramRedisPy(t *testing.T) {
	python(t).run(t, "python/redis_py.py", append(bothModesAndSplit(), overTLS))
}

func TestProgramDjango(t *testing.T) {
	python(t).run(t, "python/django_cache.py", append(bothModesAndSplit(), overTLS))
}

func TestProgramCelery(t *testing.T) {
	python(t).run(t, "python/celery_tasks.py", withoutEviction(append(bothModes(), overTLS)))
}

func TestProgramNodeRedis(t *testing.T) {
	node(t).run(t, "node/node-redis.js", append(bothModesAndSplit(), overTLS))
}

func TestProgramIoredis(t *testing.T) {
	node(t).run(t, "node/ioredis.js", append(bothModesAndSplit(), overTLS))
}

func TestProgramBullMQ(t *testing.T) {
	node(t).run(t, "node/bullmq.js", withoutEviction(append(bothModes(), overTLS)))
}

// withoutEviction suits a job queue, and BullMQ warns of any other policy.
func withoutEviction(setups []setup) []setup {
	for i := range setups {
		setups[i].eviction = snapshot.EvictNone
	}
	return setups
}

// lastLine is what a program prints after its last check. Node exits with 0 if
// it runs out of events while awaiting one, so the status alone proves little.
const lastLine = "all checks passed\n"

// run runs a program once for each setup. Anything on its standard error fails
// the test, because that is where libraries warn of a server they dislike.
func (r runtime) run(t *testing.T, program string, setups []setup) {
	t.Helper()
	setups = slices.Clone(setups)
	for i := range setups {
		setups[i].fresh = true
	}
	withTenants(t, setups, func(t *testing.T, tenant tenant) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, r.interpreter, program)
		cmd.Env = slices.Concat(os.Environ(), r.env, []string{
			"REDIS_URL=" + tenant.url(), "TENANT_MODE=" + string(tenant.mode), fmt.Sprintf("SPLIT_TRANSACTIONS=%t", tenant.split),
		})
		if tenant.tls {
			cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+tenant.trusted.CAFile, "NODE_EXTRA_CA_CERTS="+tenant.trusted.CAFile)
		}
		var stdout, stderr bytes.Buffer
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		// An interrupt lets a program stop its worker, and show where it was stuck.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
		cmd.WaitDelay = 30 * time.Second

		err := cmd.Run()
		t.Log(stdout.String())
		if err != nil || stderr.Len() > 0 || !bytes.HasSuffix(stdout.Bytes(), []byte(lastLine)) {
			t.Fatalf("%s did not end cleanly with %q (%s, error %v):\n%s", program, lastLine, cmd.ProcessState, err, &stderr)
		}
	})
}
