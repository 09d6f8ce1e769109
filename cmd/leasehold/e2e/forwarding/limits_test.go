package forwarding

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

func TestMalformedRequestGetsValkeysErrorAndClosesOnlyItsConnection(t *testing.T) {
	stack, plain := devtest.SharedStack(t), devtest.PlainValkey(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	bystander := signIn(t, stack, tenant)
	for _, input := range []string{
		"*x\r\n", "*99999999999\r\n", "*1\r\n$x\r\n", "*1\r\n$-1\r\n", "*1\r\n$99999999999\r\n", "*1\r\n:1\r\n",
		"*1\r\n$4\r\nPINGxx", "SET k \"open\r\n", strings.Repeat("a", 70_000), "*" + strings.Repeat("1", 70_000),
	} {
		engine, client := wire.Dial(t, plain.Addr), signIn(t, stack, tenant)
		engine.SendRaw(input)
		client.SendRaw(wire.Encode("SET", "before", "ran") + input)
		client.Want("+OK")
		client.Want(engine.Next().String())
		client.WantClosed()
		bystander.Want(`"ran"`, "GETDEL", "before")
	}
}

func TestDeclaredSizesAreRefusedOrAwaitedWithoutBeingAllocated(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant, gateway := devtest.Tenant(t, stack, roomy("alpha")), stack.Gateways[0]
	for input, want := range map[string]string{
		fmt.Sprintf("*2\r\n$3\r\nGET\r\n$%d\r\n", 32<<20+1): "-ERR Protocol error: invalid bulk length",
		fmt.Sprintf("*%d\r\n", 1<<20+1):                     "-ERR Protocol error: invalid multibulk length",
	} {
		client := signIn(t, stack, tenant)
		client.SendRaw(input)
		client.Want(want)
		client.WantClosed()
	}

	before := probe.Metric(t, gateway, "go_memstats_alloc_bytes_total")
	for range 50 {
		client := signIn(t, stack, tenant)
		client.SendRaw(fmt.Sprintf("PING\r\n*%d\r\n$3\r\nSET\r\n$%d\r\nstart", 1<<20, 32<<20))
		client.Want("+PONG")
	}
	if grown := probe.Metric(t, gateway, "go_memstats_alloc_bytes_total") - before; grown > 32<<20 {
		t.Errorf("50 promises of 32 MiB made the gateway allocate %.0f bytes", grown)
	}
}

func TestLimitsFollowTheFlags(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	gateway, err := stack.StartGateway(t.Context(), "--max-argument-bytes=8KiB", "--max-request-bytes=20KiB", "--max-arguments=10",
		"--max-sign-in-bytes=1KiB", "--sign-in-timeout=2s", "--max-reply-bytes=64KiB")
	devtest.Check(t, err)
	defer func() { devtest.Check(t, gateway.Stop()) }()
	silent := wire.Dial(t, gateway.Addr)
	full := strings.Repeat("v", 8<<10)

	for _, over := range [][]string{{"SET", "k", full + "v"}, {"RPUSH", "k", full, full, full}, strings.Fields("DEL 1 2 3 4 5 6 7 8 9 10")} {
		client := wire.SignIn(t, gateway.Addr, tenant.Credential, 2)
		client.Want("-ERR Protocol error...", over...)
		client.WantClosed()
	}
	early := wire.Dial(t, gateway.Addr)
	early.Want("-ERR Protocol error: unauthenticated bulk length", "AUTH", full)
	early.WantClosed()

	client := wire.SignIn(t, gateway.Addr, tenant.Credential, 2)
	for i := range 5 {
		client.Want(fmt.Sprint(":", 2*i+2), "RPUSH", "list", full, full)
	}
	client.Want("-ERR the command ran, but its reply is larger...", "LRANGE", "list", "0", "-1")
	wide := []string{"MGET"}
	for i := range 9 {
		wide = append(wide, fmt.Sprint("part", i))
		client.Want("+OK", "SET", wide[i+1], full)
	}
	client.Want("-ERR the command ran, but its reply is larger...", wide...)
	client.Want(`*["`+full+`" "`+full+`" nil]`, "MGET", "part0", "part8", "none")
	client.Want("+OK", "MULTI")
	client.Want("+QUEUED", "RPUSH", "list", full, full)
	client.Want("-ERR the transaction is larger...", "RPUSH", "list", full)
	client.Want("-EXECABORT...", "EXEC")
	silent.WantClosed()
	client.Want(":10", "LLEN", "list")
}

func TestWrongCommandKeepsTheConnection(t *testing.T) {
	stack := devtest.SharedStack(t)
	client := signIn(t, stack, devtest.Tenant(t, stack, roomy("alpha")))
	client.Want("-ERR wrong number of arguments for 'get' command", "GET")
	client.Want("-ERR wrong number of arguments for 'mset' command", "MSET", "a", "1", "b")
	client.Want("-ERR unknown command 'NO  +OK', with args beginning with: 'x' ", "NO\r\n+OK", "x")
	client.Want("-ERR unknown subcommand 'nope'. Try CLIENT HELP.", "CLIENT", "nope")
	client.Want("-NOPERM the 'shutdown' command is not offered...", "SHUTDOWN")
	client.SendRaw("\r\n\nset  greeting \"two words\"\nGET greeting\r\n")
	client.Want("+OK")
	client.Want(`"two words"`)
}

func TestRepliesOverTheLimitAreNotHeldForASilentNode(t *testing.T) {
	t.Parallel()
	const depth, width, size = 200, 10, 100 << 10
	// With two loops, a busy one would hand the client over, which first waits for its commands under way.
	stack := devtest.Stack(t, devstack.StackOptions{
		Clusters:        []devstack.ClusterOptions{{Name: "alpha", Settings: devstack.Settings{"cluster-node-timeout": "60000"}}},
		GatewayLauncher: []string{"env", "GOMAXPROCS=1"}, GatewayFlags: []string{"--max-reply-bytes=4MiB"},
	})
	patient := roomy("alpha")
	patient.Policy.TimeoutMS = new(int64(60_000))
	tenant, gateway := devtest.Tenant(t, stack, patient), stack.Gateways[0]
	placed, client := probe.Locate(t, stack, tenant.Name), wire.SignIn(t, gateway.Addr, tenant.Credential, 2)
	silent, mget := placed.Holder(t, "late").Node, []string{"MGET", "late"}
	var quick *devstack.Node
	for i := 0; len(mget) < 2+width; i++ {
		key := fmt.Sprint("k", i)
		if node := placed.Holder(t, key).Node; node != silent && (quick == nil || node == quick) {
			quick, mget = node, append(mget, key)
			client.Want("+OK", "SET", key, strings.Repeat("v", size))
		}
	}
	for range depth { // a client's window opens with its replies
		client.Want("nil", "GET", "late")
	}
	devtest.Check(t, quick.Do(t.Context(), "CONFIG", "RESETSTAT").Error())
	devtest.Check(t, silent.Pause())
	defer func() { devtest.Check(t, silent.Resume()) }()
	other := wire.SignIn(t, gateway.Addr, tenant.Credential, 2)
	for sent := 1; sent <= depth; sent++ {
		client.Send(mget...)
		for deadline := time.Now().Add(10 * time.Second); devtest.Calls(t, "mget", quick) < sent*width; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("MGET %d did not reach its node", sent)
			}
		}
		other.Want(fmt.Sprint(":", size), "STRLEN", mget[2]) // its reply follows those
	}
	heap := probe.Metric(t, gateway, "go_memstats_heap_alloc_bytes")
	if t.Logf("the gateway holds %.0f MiB", heap/(1<<20)); heap > depth*width*size/3 {
		t.Error("that is over a third of the replies")
	}
}
