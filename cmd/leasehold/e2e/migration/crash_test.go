package migration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/provision"
)

// trapVariable names a folder. The first tenantd to reach a step that has a file there
// renames that to "held-" and its process id, and waits until it is gone.
const trapVariable = "LEASEHOLD_TEST_TRAPS"

// runTrappedTenantd is the test binary as a tenantd, with the command line of the real one.
func runTrappedTenantd() {
	folder := os.Getenv(trapVariable)
	held := filepath.Join(folder, "held-"+strconv.Itoa(os.Getpid()))
	listener, err := net.Listen("tcp", os.Args[3])
	if err == nil {
		err = tenantd.Run(context.Background(), listener, tenantd.Config{
			GatewayURL:  os.Getenv("LEASEHOLD_GATEWAY_URL"),
			PostgresURL: os.Getenv("LEASEHOLD_POSTGRES_URL"), EncryptionKey: os.Getenv("LEASEHOLD_ENCRYPTION_KEY"),
			AdminToken: os.Getenv("LEASEHOLD_ADMIN_TOKEN"), GatewayToken: os.Getenv("LEASEHOLD_GATEWAY_TOKEN"),
			Log: slog.New(slog.NewTextHandler(os.Stderr, nil)), Interval: 500 * time.Millisecond,
			Hook: func(step provision.Step) {
				for err := os.Rename(filepath.Join(folder, string(step)), held); err == nil; _, err = os.Stat(held) {
					time.Sleep(5 * time.Millisecond)
				}
			},
		})
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// trapped is a platform whose two tenantds can be held at a step.
type trapped struct {
	*devstack.Stack
	folder string
}

func startTrapped(t *testing.T, names ...string) trapped {
	t.Helper()
	self, err := os.Executable()
	devtest.Check(t, err)
	folder := t.TempDir()
	return trapped{devtest.Stack(t, devstack.StackOptions{
		Gateways: 2, Clusters: clusters(names...), SpareTenantd: true, TenantdBinary: self, Env: []string{trapVariable + "=" + folder},
	}), folder}
}

func (s trapped) arm(t *testing.T, step provision.Step) {
	t.Helper()
	devtest.Check(t, os.WriteFile(filepath.Join(s.folder, string(step)), nil, 0o600))
}

// await returns the tenantd that is held, the other one's API, and what lets the first go on.
func (s trapped) await(t *testing.T) (victim *devstack.Process, other api.Client, release func()) {
	t.Helper()
	devtest.EventuallyWithin(t, time.Minute, func() error {
		for process, client := range map[*devstack.Process]api.Client{s.Tenantd: s.SpareAPI, s.Spare: s.API} {
			held := filepath.Join(s.folder, "held-"+strconv.Itoa(process.PID()))
			if _, err := os.Stat(held); err == nil {
				victim, other, release = process, client, func() { devtest.Check(t, os.Remove(held)) }
				return nil
			}
		}
		return errors.New("no tenantd has reached the step")
	})
	return victim, other, release
}

// journal has clients append rising numbers to lists, and remembers what they were told.
type journal struct {
	*tenant
	stops []func()
	// outcomes has, for each client and number, the first word of the error, or "".
	outcomes [][]string
	acked    atomic.Int64
}

const listsEach = 4

func listOf(client, number int) string { return fmt.Sprintf("journal:%d:%d", client, number%listsEach) }

func (n *tenant) startJournal() *journal {
	j := &journal{tenant: n, outcomes: make([][]string, 4)}
	for client := range j.outcomes {
		c := n.signIn(client % 2)
		j.stops = append(j.stops, repeat(n.t, func(i int) error {
			n.pace(2 * time.Millisecond)
			replies, err := exchange(c, []string{"RPUSH", listOf(client, i), strconv.Itoa(i)})
			outcome := ""
			switch {
			case err != nil: // its gateway was killed
				outcome = "TIMEOUT"
				time.Sleep(50 * time.Millisecond)
			case replies[0].Kind == '-':
				outcome, _, _ = strings.Cut(replies[0].Text, " ")
			default:
				j.acked.Add(1)
			}
			if j.outcomes[client] = append(j.outcomes[client], outcome); !slices.Contains([]string{"", "TIMEOUT", "UNAVAILABLE"}, outcome) {
				return fmt.Errorf("got %s", replies[0])
			}
			return nil
		}))
	}
	j.goOn()
	return j
}

// goOn returns once some more writes have been acknowledged.
func (j *journal) goOn() {
	j.t.Helper()
	defer j.hurry()()
	wanted := j.acked.Load() + 100
	devtest.Eventually(j.t, func() error {
		if j.acked.Load() < wanted {
			return errors.New("the tenant is not being served")
		}
		return nil
	})
}

// check stops the clients, and returns how many writes failed. Each that was
// acknowledged must be there once, and none that was refused.
func (j *journal) check() (failed int) {
	j.t.Helper()
	j.goOn()
	for _, stop := range j.stops {
		stop()
	}
	for gateway := range j.stack.Gateways {
		c := j.signIn(gateway)
		for client, outcomes := range j.outcomes {
			stored := make(map[string]int)
			for list := range listsEach {
				var reply wire.Value
				devtest.Eventually(j.t, func() error {
					reply = c.Do("LRANGE", listOf(client, list), "0", "-1")
					return asError(reply)
				})
				for _, number := range reply.Texts() {
					stored[number]++
				}
			}
			for i, outcome := range outcomes {
				if times := stored[strconv.Itoa(i)]; times > 1 || outcome == "" && times == 0 || outcome == "UNAVAILABLE" && times > 0 {
					j.t.Fatalf("write %d of client %d got %q, and is there %d times", i, client, outcome, times)
				}
				if outcome != "" && gateway == 0 {
					failed++
				}
			}
		}
	}
	return failed
}

func automatic() api.MigrationPatch {
	settings := unhindered()
	settings.Auto, settings.SoakSeconds = new(true), new(int64(1))
	return settings
}

func TestAMigrationOutlivesItsTenantdAtEveryStep(t *testing.T) {
	t.Parallel()
	for _, fate := range []string{"killed", "paused"} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			s := startTrapped(t, "alpha", "beta", "gamma")
			for _, step := range []provision.Step{
				migrate.StepEnlisted, migrate.StepCopying, migrate.StepChecked, migrate.StepFencing, migrate.StepFenced,
				migrate.StepDrained, migrate.StepCommitted, migrate.StepSweeping, migrate.StepSwept,
			} {
				t.Run(string(step), func(t *testing.T) {
					const idle = 300
					n := createTenant(t, s.Stack, api.NewTenant{Clusters: words("alpha beta"), Policy: api.PolicyPatch{TimeoutMS: new(int64(1000))}})
					to := words("alpha beta gamma")
					if fate == "killed" {
						to = words("beta gamma")
					}
					n.fill(idle)
					j := n.startJournal()
					s.arm(t, step)
					relax := n.hurry()
					n.start(api.NewMigration{To: to, MigrationPatch: automatic()})
					victim, other, release := s.await(t)
					n.api = other
					if fate == "killed" {
						devtest.Check(t, victim.Kill())
					} else {
						devtest.Check(t, victim.Pause())
					}
					release()
					relax()

					if fate == "paused" {
						// It wakes when the other has taken its place, and is at work.
						n.until(func(m api.Migration) bool { return m.Phase == "switched" && m.Progress.InSync || m.Phase == "done" })
						j.goOn()
						devtest.Check(t, victim.Resume())
						j.goOn()
					}
					n.await("done")
					if fate == "killed" {
						devtest.Check(t, victim.Restart(t.Context()))
					}
					t.Logf("%d writes failed", j.check())
					n.wantFilled(idle)
					n.wantOn(snapshot.ModeSharded, to...)
					_, err := n.api.DeleteTenant(t.Context(), n.Name)
					devtest.Check(t, err)
				})
			}
		})
	}
}

func TestAFenceThatIsLeftBehindFallsBack(t *testing.T) {
	t.Parallel()
	s := startTrapped(t, "alpha", "beta")
	for _, from := range []api.Phase{api.PhaseReady, api.PhaseSwitched} {
		t.Run(string(from), func(t *testing.T) {
			n := createTenant(t, s.Stack, api.NewTenant{Clusters: words("alpha")})
			j, popper := n.startJournal(), n.signIn(0)
			popper.Send("BLPOP", "queue", "0")
			step, on := "switch", "alpha"
			if n.move("beta"); from == "switched" {
				n.step("switch")
				step, on = "rollback", "beta"
			}
			s.arm(t, migrate.StepDrained)
			relax := n.hurry()
			go func() { _, _ = devstack.StepMigration(t.Context(), s.API, n.id, step, api.Step{}) }() // its tenantd may be the one to die
			victim, other, release := s.await(t)
			devtest.Check(t, victim.Kill())
			release()
			relax()
			n.api = other
			if m := n.await(from); !strings.Contains(m.Refusal, "the tenant is where it was") {
				t.Errorf("the refusal is %q", m.Refusal)
			}
			n.wantOn(snapshot.ModeSharded, on)
			devtest.Check(t, victim.Restart(t.Context()))
			n.step(step)
			if failed := j.check(); failed > 0 {
				t.Errorf("%d writes failed, although their deadline outlasts the lease", failed)
			}
			n.signIn(1).Want(":1", "RPUSH", "queue", "job")
			popper.Want(`*["queue" "job"]`)
		})
	}
}

func TestASwitchThatOutlastsThePauseLimitGivesUp(t *testing.T) {
	t.Parallel()
	s := startTrapped(t, "solo-1", "solo-2")
	n := newTenant(t, s.Stack, "solo-1")
	j, settings := n.startJournal(), unhindered()
	settings.PauseLimitMS = new(int64(300))
	n.start(api.NewMigration{To: words("solo-2"), MigrationPatch: settings})
	n.await("ready")
	s.arm(t, migrate.StepFenced)
	defer n.hurry()()
	refusal := make(chan error, 1)
	go func() {
		_, err := n.api.SwitchMigration(t.Context(), n.id, api.Step{})
		refusal <- err
	}()
	_, _, release := s.await(t)
	n.refused("cancel", "changing sides")
	time.Sleep(300 * time.Millisecond)
	release()
	wantRefusal(t, <-refusal, http.StatusConflict, "gave up", "pause limit of 300ms")
	n.wantOn(snapshot.ModeSingle, "solo-1")
	j.goOn()
	n.update(unhindered())
	n.await("ready")
	n.step("switch")
	if failed := j.check(); failed > 0 {
		t.Errorf("%d writes failed", failed)
	}
}

func TestAMigrationOutlivesARestartOfPostgres(t *testing.T) {
	t.Parallel()
	s := startTrapped(t, "alpha", "beta")
	for _, step := range []provision.Step{migrate.StepCopying, migrate.StepChecked, migrate.StepFencing, migrate.StepDrained, migrate.StepCommitted} {
		t.Run(string(step), func(t *testing.T) {
			n := createTenant(t, s.Stack, api.NewTenant{Clusters: words("alpha"), Policy: api.PolicyPatch{TimeoutMS: new(int64(1000))}})
			j := n.startJournal()
			s.arm(t, step)
			relax := n.hurry()
			n.start(api.NewMigration{To: words("beta"), MigrationPatch: automatic()})
			_, _, release := s.await(t)
			devtest.Check(t, s.Postgres.Stop())
			release()
			relax()
			time.Sleep(300 * time.Millisecond) // so that the next step finds it away
			devtest.Check(t, s.Postgres.Restart(t.Context()))
			n.await("done")
			t.Logf("%d writes failed", j.check())
			n.wantOn(snapshot.ModeSharded, "beta")
		})
	}
}

func TestMoversAreSharedOut(t *testing.T) {
	t.Parallel()
	s := startTrapped(t, "solo-1", "solo-2")
	for range 4 {
		newTenant(t, s.Stack, "solo-1").move("solo-2")
	}
	conn, err := pgx.Connect(t.Context(), s.Postgres.URL())
	devtest.Check(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	var holders, most int
	devtest.Check(t, conn.QueryRow(t.Context(),
		`SELECT count(*), max(held) FROM (SELECT count(*) AS held FROM migrations GROUP BY lease_holder) AS shares`).Scan(&holders, &most))
	if holders != 2 || most != 2 {
		t.Errorf("%d tenantds have migrations, and one has %d of the 4", holders, most)
	}
}
