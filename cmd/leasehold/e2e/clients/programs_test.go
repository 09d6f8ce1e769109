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
	python(t).run(t, "python/redis_py.py", append(bothModesAndSplit(), overTLS, noOptions))
}

func TestProgramDjango(t *testing.T) {
	python(t).run(t, "python/django_cache.py", append(bothModesAndSplit(), overTLS, noOptions))
}

func TestProgramCelery(t *testing.T) {
	python(t).run(t, "python/celery_tasks.py", append(withoutEviction(append(bothModes(), overTLS)), noOptions))
}

func TestProgramNodeRedis(t *testing.T) {
	node(t).run(t, "node/node-redis.js", append(bothModesAndSplit(), overTLS, noOptions))
}

func TestProgramIoredis(t *testing.T) {
	node(t).run(t, "node/ioredis.js", append(bothModesAndSplit(), overTLS, noOptions))
}

func TestProgramBullMQ(t *testing.T) {
	node(t).run(t, "node/bullmq.js", append(withoutEviction(append(bothModes(), overTLS)), noOptions))
}

func TestProgramRQ(t *testing.T) {
	python(t).run(t, "python/rq_jobs.py", []setup{noOptions})
}

func TestProgramSidekiq(t *testing.T) {
	ruby(t).run(t, "ruby/sidekiq_jobs.rb", []setup{noOptions})
}

func TestProgramLaravel(t *testing.T) { runWithBothPHPClients(t, "php/laravel.php") }

func TestProgramSymfony(t *testing.T) { runWithBothPHPClients(t, "php/symfony.php") }

func TestProgramPhpredisTransactions(t *testing.T) {
	php(t, "phpredis").run(t, "php/transactions.php", []setup{{name: "sharded", mode: snapshot.ModeSharded}})
}

func runWithBothPHPClients(t *testing.T, program string) {
	t.Helper()
	for _, client := range []string{"phpredis", "predis"} {
		t.Run(client, func(t *testing.T) { php(t, client).run(t, program, []setup{noOptions}) })
	}
}

func TestProgramClusterIoredis(t *testing.T) {
	node(t).run(t, "node/ioredis-cluster.js", forClusterClients())
}

func TestProgramClusterNodeRedis(t *testing.T) {
	node(t).run(t, "node/node-redis-cluster.js", forClusterClients())
}

func TestProgramSentinelRedisPy(t *testing.T) {
	python(t).run(t, "python/redis_py_sentinel.py", forSentinelClients())
}

func TestProgramSentinelIoredis(t *testing.T) {
	node(t).run(t, "node/ioredis-sentinel.js", forSentinelClients())
}

// noOptions is the tenant that a team gets if it asks for nothing.
var noOptions = setup{name: "defaults", defaults: true}

func forClusterClients() []setup {
	return []setup{
		{name: "single", mode: snapshot.ModeSingle, clusterAPI: true},
		{name: "sharded", mode: snapshot.ModeSharded, clusterAPI: true},
		{name: "balanced", mode: snapshot.ModeSharded, clusterAPI: true, balanced: true},
	}
}

func forSentinelClients() []setup {
	return []setup{noOptions, {name: "balanced", defaults: true, balanced: true}}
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
		cmd := exec.CommandContext(ctx, r.interpreter, append(slices.Clone(r.flags), program)...)
		cmd.Env = slices.Concat(os.Environ(), r.env, []string{
			"REDIS_URL=" + tenant.url(), "TENANT_MODE=" + string(tenant.mode), fmt.Sprintf("SPLIT_TRANSACTIONS=%t", tenant.split),
			"TENANT_EVICTION=" + string(tenant.eviction),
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
