package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
)

// These check the commands that describe the tenant where Valkey describes itself.

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !slices.Contains(strings.Fields(strings.TrimPrefix(text, "txt:")), word) {
			t.Errorf("%s is missing from:\n%s", word, text)
		}
	}
}

func checkInfo(t *testing.T, p *pair, c *twins, reply wire.Value) {
	if want := c.plain.Do("INFO").Kind; reply.Kind != want {
		t.Errorf("the reply is of kind %c, and Valkey's of kind %c", reply.Kind, want)
	}
	wantWords(t, reply.Text, "redis_version:7.4.0", "loading:0", "role:master", "cluster_enabled:0", "maxmemory_policy:allkeys-lru",
		fmt.Sprint("maxmemory:", p.tenant.Quota.MemoryBytes), "leasehold_tenant:"+p.tenant.Name, "leasehold_mode:"+string(p.tenant.Mode))
	keyspace := strings.TrimPrefix(c.gateway.Do("INFO", "KeySpace").Text, "txt:")
	if want := strings.TrimPrefix(c.plain.Do("INFO", "keyspace").Text, "txt:"); keyspace != want {
		t.Errorf("got %q, want %q", keyspace, want)
	}
	c.each("INFO nothing", "INFO cluster")
}

func checkConfig(t *testing.T, p *pair, c *twins, reply wire.Value) {
	parameters := make(map[string]string)
	for pair := range slices.Chunk(reply.Texts(), 2) {
		parameters[pair[0]] = pair[1]
	}
	for name, want := range map[string]string{
		"maxmemory": fmt.Sprint(p.tenant.Quota.MemoryBytes), "maxmemory-policy": "allkeys-lru", "databases": "16", "maxclients": "10000",
	} {
		if parameters[name] != want {
			t.Errorf("%s is %q, want %q", name, parameters[name], want)
		}
	}
	c.each("CONFIG GET timeout", "CONFIG GET TimeOut", "CONFIG GET timeout timeout", "CONFIG GET TIMEOU?", "CONFIG GET timeou[s-u]",
		"CONFIG GET timeou[u-s]", "CONFIG GET timeou[t", "CONFIG GET nothing", "CONFIG GET")
	for _, hidden := range []string{"dir", "port", "aclfile", "primaryauth"} {
		if got := c.gateway.Do("CONFIG", "GET", hidden); got.Kind == '-' || len(got.Items) > 0 {
			t.Errorf("CONFIG GET %s: %s", hidden, got)
		}
	}
}

func checkConfigSet(t *testing.T, p *pair, c *twins, _ wire.Value) {
	defer p.notify(t)
	const name = "notify-keyspace-events"
	for _, letters := range []string{"AKE", "Egx", "xxKeg", "E", "", "Eq", "ex ", "k"} {
		c.same([]string{"CONFIG", "SET", name, letters}, []string{"CONFIG", "GET", name})
	}
	c.each("CONFIG SET "+name, "CONFIG SET "+name+" E "+name+" K", "CONFIG SET "+name+" E x", "CONFIG SET NOTIFY-keyspace-events x")
	c.gateway.Want("-NOPERM only an admin can add...", "CONFIG", "SET", name, "KEA")
	c.gateway.Want("-NOPERM CONFIG SET changes only...", "CONFIG", "SET", "maxmemory", "1")
}

// checkSlowLog leaves out the entries, since any command can be slow on a busy machine.
func checkSlowLog(_ *testing.T, _ *pair, c *twins, _ wire.Value) {
	c.each("SLOWLOG GET 0", "SLOWLOG GET -2", "SLOWLOG GET x", "SLOWLOG GET 1 2", "SLOWLOG LEN 1")
}

func checkHistogram(_ *testing.T, _ *pair, c *twins, _ wire.Value) {
	c.each("LATENCY HISTOGRAM nothing")
}

func checkSentinel(name string) func(*testing.T, *pair, *twins, wire.Value) {
	return func(t *testing.T, p *pair, _ *twins, reply wire.Value) {
		host, port, _ := strings.Cut(p.gateway, ":")
		want := fmt.Sprintf(`"ip" %q "port" %q`, host, port)
		switch name = strings.TrimPrefix(name, "sentinel|"); {
		case strings.HasPrefix(name, "get-"):
			want = fmt.Sprintf("*[%q %q]", host, port)
		case name == "replicas" || name == "slaves" || name == "sentinels":
			want = "*[]"
		}
		if !strings.Contains(reply.String(), want) {
			t.Errorf("%s lacks %s", reply, want)
		}
	}
}

func checkClientInfo(t *testing.T, p *pair, c *twins, reply wire.Value) {
	wantWords(t, reply.Text, "id="+c.gateway.Do("CLIENT", "ID").Text, "addr="+c.gateway.LocalAddr().String(), "laddr="+p.gateway)
	c.each("CLIENT SETNAME worker", "CLIENT SETINFO lib-name go", "CLIENT SETINFO LIB-VER 1.2")
	ours := strings.Fields(strings.TrimPrefix(c.gateway.Do("CLIENT", "INFO").Text, "txt:"))
	wantWords(t, c.plain.Do("CLIENT", "INFO").Text, slices.DeleteFunc(ours, func(field string) bool {
		name, _, _ := strings.Cut(field, "=")
		return slices.Contains([]string{"id", "addr", "laddr", "age", "idle"}, name)
	})...)
	c.each("SELECT 2", "WATCH k", "WATCH k k")
	wantWords(t, c.gateway.Do("CLIENT", "INFO").Text, "watch=1", "db=2")
}

func checkClientList(t *testing.T, p *pair, c *twins, reply wire.Value) {
	self := "id=" + c.gateway.Do("CLIENT", "ID").Text
	wantWords(t, reply.Text, self)

	other := wire.SignIn(t, p.gateway, p.tenant.Credential, 3)
	id := other.Do("CLIENT", "ID").Text
	other.Want("+OK", "CLIENT", "SETNAME", "listener")
	other.Do("SUBSCRIBE", "news")
	other.Want("+PONG", "PING")
	for _, filter := range []string{"NAME listener", "TYPE pubsub", "ID 1 " + id, "ID " + id + " " + self[len("id="):] + " SKIPME yes"} {
		list := c.gateway.Do(strings.Fields("CLIENT LIST " + filter)...).Text
		if wantWords(t, list, "id="+id, "name=listener", "flags=P", "sub=1"); strings.Count(list, "\n") != 1 {
			t.Errorf("CLIENT LIST %s:\n%s", filter, list)
		}
	}
	other.Want("+RESET", "RESET")
	c.each("CLIENT LIST TYPE replica", "CLIENT LIST TYPE nothing", "CLIENT LIST ID x", "CLIENT LIST ID 0", "CLIENT LIST ID 99999 -1",
		"CLIENT LIST ID", "CLIENT LIST nothing", "CLIENT LIST SKIPME maybe", "CLIENT LIST NAME nobody")
}

func offeredNames(subcommands bool) (names []string) {
	for _, spec := range command.Commands().All() {
		if spec.Offered() && (subcommands || !strings.Contains(spec.Name, "|")) {
			names = append(names, spec.Name)
		}
	}
	return names
}

func checkCatalog(t *testing.T, _ *pair, c *twins, reply wire.Value) {
	var names []string
	for _, entry := range reply.Items {
		names = append(names, entry.Items[0].Text)
	}
	if !slices.Equal(names, offeredNames(false)) {
		t.Errorf("COMMAND lists %q", names)
	}
	for _, name := range offeredNames(true) {
		switch spec := command.Commands().Named(name); {
		case spec.Own:
			c.gateway.Want(fmt.Sprintf("*[*[%q :%d ...", name, spec.Arity), "COMMAND", "INFO", name)
			c.plain.Want("*[nil]", "COMMAND", "INFO", name)
		case len(spec.Subcommands) == 0:
			c.same([]string{"COMMAND", "INFO", name})
		}
	}
	c.gateway.Want("*[nil nil]", "COMMAND", "INFO", "shutdown", "client|kill")
}

func checkCommandCount(t *testing.T, _ *pair, c *twins, reply wire.Value) {
	if want := ":" + strconv.Itoa(len(c.gateway.Do("COMMAND").Items)); reply.String() != want {
		t.Errorf("got %s, want %s", reply, want)
	}
}

func checkCommandList(t *testing.T, _ *pair, c *twins, reply wire.Value) {
	if !slices.Equal(reply.Texts(), offeredNames(true)) {
		t.Errorf("COMMAND LIST: %s", reply)
	}
	c.each("COMMAND LIST FILTERBY ACLCAT Hash", "COMMAND LIST FILTERBY ACLCAT nothing", "COMMAND LIST FILTERBY PATTERN Z*",
		"COMMAND LIST FILTERBY PATTERN x[^a-h]*", "COMMAND LIST FILTERBY PATTERN [-z]add", "COMMAND LIST FILTERBY MODULE nothing",
		"COMMAND LIST FILTERBY nothing x", "COMMAND LIST FILTERBY PATTERN")
}

func checkReport(t *testing.T, _ *pair, c *twins, reply wire.Value) {
	if reply.String() != "+OK" {
		t.Errorf("got %s", reply)
	}
	// Clients know a server that takes no reports by this error.
	c.plain.Want("-ERR unknown command...", "LEASEHOLD", "REPORT")
}

func checkHelp(parent string) func(*testing.T, *pair, *twins, wire.Value) {
	return func(t *testing.T, _ *pair, _ *twins, reply wire.Value) {
		for _, sub := range command.Commands().Named(parent).Subcommands {
			if listed := slices.Contains(reply.Texts(), strings.ToUpper(sub.Name[len(parent)+1:])); listed != served(sub) {
				t.Errorf("%s: listed is %t in %s", sub.Name, listed, reply)
			}
		}
	}
}
