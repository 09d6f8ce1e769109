package differential

import (
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/example"
)

func served(spec *command.Spec) bool {
	return spec.Handling != command.Refused && spec.Handling != command.Container
}

// describesCluster reports whether a command needs the policy cluster_api. Those are compared with a cluster.
func describesCluster(spec *command.Spec) bool {
	return served(spec) && (spec.Name == "asking" || strings.HasPrefix(spec.Name, "cluster|"))
}

// ownTests checks the commands whose replies describe the tenant, and so are not
// Valkey's. Each gets the reply to the command's shortest form.
func ownTests() map[string]func(*testing.T, *pair, *twins, wire.Value) {
	tests := map[string]func(*testing.T, *pair, *twins, wire.Value){
		"info": checkInfo, "config|get": checkConfig, "client|info": checkClientInfo, "client|list": checkClientList,
		"command": checkCatalog, "command|count": checkCommandCount, "command|list": checkCommandList,
		"leasehold|report": checkReport, "config|set": checkConfigSet,
		"slowlog|get": checkSlowLog, "slowlog|len": checkSlowLog, "latency|histogram": checkHistogram,
	}
	for _, sub := range command.Commands().Named("sentinel").Subcommands {
		tests[sub.Name] = checkSentinel(sub.Name)
	}
	for _, parent := range []string{"acl", "client", "config", "latency", "leasehold", "memory", "pubsub", "script", "sentinel", "slowlog"} {
		tests[parent+"|help"] = checkHelp(parent)
	}
	return tests
}

// A random sequence could cover a command with errors alone, or miss it.
func TestEveryServedCommandSucceeds(t *testing.T) {
	inBothModesAndProtocols(t, func(t *testing.T, p *pair, protocol int) {
		p.notify(t)
		maker, seeded := p.maker(p.prefixes[0]), false
		for _, spec := range command.Commands().All() {
			if !served(spec) || describesCluster(spec) {
				continue
			}
			t.Run(spec.Name, func(t *testing.T) {
				if !example.Has(spec.Name) {
					t.Fatal("it is served, but has no form in internal/command/example")
				}
				c := p.connect(t, protocol)
				if !seeded {
					c.seed(p.prefixes[0])
				}
				seeded = !spec.NeedsWriteAccess() && !spec.Scripting()
				switch spec.Name {
				case "exec", "discard":
					c.each("MULTI")
				case "client|caching":
					c.each("HELLO 3", "CLIENT TRACKING ON OPTIN")
				}

				var reply wire.Value
				request, check := maker.Request(spec.Name), ownTests()[spec.Name]
				if check == nil {
					reply = c.same(request)[0]
				} else {
					reply = c.gateway.Do(request...)
					check(t, p, c, reply)
				}
				if reply.Kind == '-' {
					t.Fatalf("%q: %s", request, reply)
				}
				if strings.HasSuffix(spec.Name, "subscribe") {
					c.each("RESET") // so that no later count includes it
				}
			})
		}
	})
}
