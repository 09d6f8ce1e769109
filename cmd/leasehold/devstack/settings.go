package devstack

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/snapshot"
)

// DefaultMaxMemory is a node's maxmemory unless ClusterOptions says otherwise.
const DefaultMaxMemory = 512 << 20

const aclFile = "users.acl"

// Settings are lines of valkey.conf: each name with its arguments, as they
// would be written there.
type Settings map[string]string

func (s Settings) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s)) {
		text.WriteString(name + " " + cmp.Or(s[name], `""`) + "\n")
	}
	return text.String()
}

// plainSettings differ from Valkey's defaults only in the address, and in
// never saving to disk.
func plainSettings(port int) Settings {
	return Settings{"bind": loopback, "port": strconv.Itoa(port), "save": ""}
}

// nodeSettings make a node that tenants can share, then apply the overrides.
func (c *Cluster) nodeSettings(ports nodePorts) Settings {
	settings := plainSettings(ports.client)
	maps.Copy(settings, Settings{
		"aclfile":                 aclFile,
		"maxmemory":               strconv.FormatInt(cmp.Or(c.options.MaxMemory, DefaultMaxMemory), 10),
		"maxmemory-policy":        "noeviction",
		"maxmemory-clients":       "10%",
		"tracking-table-max-keys": "250000",
		"busy-reply-threshold":    "500",
		"proto-max-bulk-len":      "64mb",
		"sanitize-dump-payload":   "clients",
		"primaryuser":             c.Admin.Name,
		"primaryauth":             c.Admin.Password,
		// The default holds a new replica back for five seconds.
		"repl-diskless-sync-delay": "0",
	})
	if c.Kind == snapshot.KindCluster {
		maps.Copy(settings, Settings{
			"cluster-enabled":               "yes",
			"cluster-port":                  strconv.Itoa(ports.bus),
			"cluster-announce-ip":           loopback,
			"cluster-databases":             "1024",
			"cluster-node-timeout":          "3000",
			"cluster-require-full-coverage": "no",
			// Otherwise a primary that gives its last slot away becomes a replica.
			"cluster-allow-replica-migration": "no",
		})
	} else {
		settings["databases"] = "16384"
	}
	if c.options.Hostnames {
		maps.Copy(settings, Settings{"cluster-announce-hostname": localhost, "cluster-preferred-endpoint-type": "hostname", "replica-announce-ip": localhost})
	}
	if c.options.Redis {
		settings["masteruser"], settings["masterauth"] = c.Admin.Name, c.Admin.Password
		maps.DeleteFunc(settings, func(name, _ string) bool { return strings.HasPrefix(name, "primary") || name == "cluster-databases" })
	}
	maps.Copy(settings, c.tlsSettings(ports.client))
	maps.Copy(settings, c.options.Settings)
	return settings
}

// tlsSettings make a server speak only TLS, if the cluster does.
func (c *Cluster) tlsSettings(port int) Settings {
	files := c.options.TLS
	if files == nil {
		return nil
	}
	return Settings{
		"port":             "0",
		"tls-port":         strconv.Itoa(port),
		"tls-ca-cert-file": strconv.Quote(files.CAFile),
		"tls-cert-file":    strconv.Quote(files.CertFile),
		"tls-key-file":     strconv.Quote(files.KeyFile),
		"tls-auth-clients": "no",
		"tls-cluster":      "yes",
		"tls-replication":  "yes",
	}
}

// initialUsers locks the default user and lets admin do anything. The lines
// fit both an ACL file and valkey.conf.
func initialUsers(admin snapshot.User) string {
	return fmt.Sprintf("user default off resetpass resetkeys resetchannels -@all\nuser %s on #%x ~* &* +@all\n",
		admin.Name, sha256.Sum256([]byte(admin.Password)))
}
