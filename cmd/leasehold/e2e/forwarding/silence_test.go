package forwarding

import (
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// A silent connection gives up its buffers, which a neighbour's commands then use.
func TestSilenceLosesNothing(t *testing.T) {
	t.Parallel()
	const silence = 3 * time.Second
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	large := strings.Repeat("v", 100<<10)
	idle, halfway, blocked, subscribed, queuing := signIn(t, stack, tenant), signIn(t, stack, tenant), signIn(t, stack, tenant), signIn(t, stack, tenant), signIn(t, stack, tenant)
	for _, client := range []*wire.Conn{idle, halfway, blocked, subscribed, queuing} {
		client.Want("+OK", "SET", "large", large)
		client.Want(`"`+large+`"`, "GET", "large")
	}
	request := wire.Encode("ECHO", large)
	halfway.SendRaw(request[:len(request)/2])
	blocked.SendRaw(wire.Encode("BLPOP", "queue", "0"))
	subscribed.Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")
	queuing.Want("+OK", "MULTI")
	queuing.Want("+QUEUED", "SET", "queued", large)

	time.Sleep(silence)
	idle.Want(`"`+large+`"`, "GET", "large")
	halfway.SendRaw(request[len(request)/2:])
	halfway.Want(`"` + large + `"`)
	idle.Want(":1", "RPUSH", "queue", "job")
	blocked.Want(`*["queue" "job"]`)
	idle.Want(":1", "PUBLISH", "news", "late")
	subscribed.Want(`*["message" "news" "late"]`)
	queuing.Want("*[+OK]", "EXEC")
	idle.Want(`"`+large+`"`, "GET", "queued")
}
