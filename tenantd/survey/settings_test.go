package survey

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/internal/snapshot"
)

func fitNode(addr string) Node {
	return Node{Addr: addr, Version: "9.1.0", Kind: snapshot.KindCluster, clients: parseInfo("connected_clients:8000\r\n").clients, config: map[string]string{
		"maxmemory": "1073741824", "maxmemory-policy": "noeviction", "maxmemory-clients": "10%",
		"databases": "16", "cluster-databases": "1024", "cluster-require-full-coverage": "no",
		"maxclients": "10000", "aclfile": "users.acl", "busy-reply-threshold": "1000", "proto-max-bulk-len": "67108864",
	}}
}

func judge(nodes ...Node) (problems, warnings string) {
	var p, w Findings
	CheckSettings(nodes, &p, &w)
	return strings.Join(p.List(), "\n"), strings.Join(w.List(), "\n")
}

func TestOnlyValkeyFrom91IsFit(t *testing.T) {
	for info, want := range map[string]string{
		"redis_version:7.2.4\r\nvalkey_version:9.1.0\r\n":  "",
		"redis_version:7.2.4\r\nvalkey_version:9.10.2\r\n": "",
		"redis_version:7.2.4\r\nvalkey_version:10.0.0\r\n": "",
		"redis_version:7.2.4\r\nvalkey_version:9.0.3\r\n":  "a: the server is Valkey 9.0.3; run Valkey 9.1 or later",
		"redis_version:7.2.4\r\nvalkey_version:8.1.1\r\n":  "a: the server is Valkey 8.1.1; run Valkey 9.1 or later",
		"redis_version:9.2.0\r\n":                          "a: the server is not Valkey; run Valkey 9.1 or later",
	} {
		node := fitNode("a")
		node.Version = parseInfo(info).Version
		if problems, warnings := judge(node); !strings.HasPrefix(problems, want) || (problems == "") != (want == "") || warnings != "" {
			t.Errorf("%q: got problems %q and warnings %q, want %q", info, problems, warnings, want)
		}
	}
}

func TestOnlySettingsThatBreakIsolationAreProblems(t *testing.T) {
	for _, c := range []struct {
		setting, value string
		problem        bool
	}{
		{"maxmemory", "0", true},
		{"maxmemory-policy", "volatile-lru", true},
		{"maxmemory-clients", "0", true},
		{"cluster-require-full-coverage", "yes", true},
		{"cluster-databases", "1", true},
		{"cluster-databases", "16", false},
		{"aclfile", "", false},
		{"save", "3600 1", false},
		{"maxclients", "9995", false},
		{"busy-reply-threshold", "1001", false},
		{"proto-max-bulk-len", "67108865", false},
		{"sanitize-dump-payload", "no", false},
		{"lazyfree-lazy-user-del", "no", false},
		{"lazyfree-lazy-expire", "no", false},
		{"lazyfree-lazy-server-del", "no", false},
	} {
		node := fitNode("a")
		node.config[c.setting] = c.value
		found, other := judge(node)
		if !c.problem {
			found, other = other, found
		}
		if !strings.HasPrefix(found, fmt.Sprintf("a: %s is %q; set it to ", c.setting, c.value)) || other != "" {
			t.Errorf("%+v: got %q, and also %q", c, found, other)
		}
	}
}

func TestNodeWithFewerDatabasesThanAnotherIsAProblem(t *testing.T) {
	large := fitNode("large")
	large.config["cluster-databases"] = "2048"
	if problems, _ := judge(large, fitNode("small")); !strings.HasPrefix(problems, `small: cluster-databases is "1024"; set it to 2048`) {
		t.Errorf("got %q", problems)
	}
}

func TestKeysInDatabaseZeroOfAClusterAreWarnedOf(t *testing.T) {
	used, clean := fitNode("used"), fitNode("clean")
	used.Occupied, clean.Occupied = []int{0, 1}, []int{1, 2}
	if problems, warnings := judge(used, clean); warnings != "" || !strings.HasPrefix(problems, "used: database 0 holds keys") {
		t.Errorf("got %q and %q", problems, warnings)
	}
}

func TestFindingOnManyNodesIsGivenOnce(t *testing.T) {
	var nodes []Node
	for i := range 10 {
		nodes = append(nodes, fitNode(fmt.Sprint(i)))
		nodes[i].config["maxmemory"] = "0"
	}
	if problems, _ := judge(nodes...); !strings.HasPrefix(problems, "0, 1, 2, 3, 4, 5, 6, 7, and 2 more: maxmemory") || strings.Contains(problems, "\n") {
		t.Errorf("got %q", problems)
	}
}
