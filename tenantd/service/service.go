// Package service gathers every operation on the registry, for the REST API and the console. Those two only translate
// requests and answers. Every decision is made here.
//
// Each subject has a package below this one. They share these:
//   - access, for who the caller is and which objects the caller may see;
//   - commit, for writing a change and waiting until gateways have applied it;
//   - audit, for recording the change;
//   - present and fleet, for turning the registry's rows into the API's objects, and into placement's.
//
// A typical change validates its request with package check, and then, inside one write, finds its object through
// access, changes it in the store and audits it. teams.Service.Create is a short example.
//
// An operation on behalf of a person or a script runs in the context that Access.Authorize returns.
// It refuses with a *refusal.Error, whose text is fit to show.
package service

import (
	"cmp"
	"log/slog"
	"net/url"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/browse"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/checkup"
	"example.com/leasehold/tenantd/service/clusters"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/faults"
	"example.com/leasehold/tenantd/service/gateways"
	"example.com/leasehold/tenantd/service/keys"
	"example.com/leasehold/tenantd/service/migrations"
	"example.com/leasehold/tenantd/service/people"
	"example.com/leasehold/tenantd/service/recovery"
	"example.com/leasehold/tenantd/service/stats"
	"example.com/leasehold/tenantd/service/teams"
	"example.com/leasehold/tenantd/service/tenants"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations, in one field for each subject.
type Service struct {
	Access     *access.Service
	Audit      *audit.Service
	Checkup    *checkup.Service
	Clusters   *clusters.Service
	Faults     *faults.Service
	Gateways   *gateways.Service
	Keys       *keys.Service
	Migrations *migrations.Service
	People     *people.Service
	Recovery   *recovery.Service
	Stats      *stats.Service
	Teams      *teams.Service
	Tenants    *tenants.Service
	Writer     *commit.Writer
}

// Config is what the operations work with.
type Config struct {
	Store       *store.Store
	Keyring     *provision.Keyring
	Provisioner *provision.Provisioner
	Feed        *feed.Feed
	AdminToken  auth.Token
	// AdminGroup is the identity provider's group whose people are admins, or empty.
	AdminGroup string
	// GatewayURL is the address of the default pool, unless an admin has given that pool another.
	GatewayURL *url.URL
	// NodeWait is how long an operation waits for its work on nodes. Zero means commit.DefaultNodeWait.
	NodeWait time.Duration
	// Hook lets a test stop an operation at a named step. It is nil otherwise.
	Hook provision.Hook
	Log  *slog.Logger
}

// New connects the subjects' services to each other and to what Config gives.
func New(c Config) *Service {
	writer := &commit.Writer{Store: c.Store, Feed: c.Feed, NodeWait: cmp.Or(c.NodeWait, commit.DefaultNodeWait), Log: c.Log}
	s := &Service{
		Access:     &access.Service{Store: c.Store, AdminToken: c.AdminToken, AdminGroup: c.AdminGroup, Log: c.Log},
		Audit:      &audit.Service{Store: c.Store},
		Clusters:   &clusters.Service{Writer: writer, Keyring: c.Keyring, Provisioner: c.Provisioner},
		Faults:     &faults.Service{Writer: writer},
		Gateways:   &gateways.Service{Writer: writer, Provisioner: c.Provisioner, GatewayURL: c.GatewayURL},
		Keys:       &keys.Service{Writer: writer, Keyring: c.Keyring, Browser: browse.New()},
		Migrations: &migrations.Service{Writer: writer, Keyring: c.Keyring},
		Recovery:   &recovery.Service{Writer: writer, Keyring: c.Keyring, Provisioner: c.Provisioner},
		Stats:      &stats.Service{Store: c.Store},
		Teams:      &teams.Service{Writer: writer},
		Writer:     writer,
	}
	s.People = &people.Service{Writer: writer, Access: s.Access}
	s.Tenants = &tenants.Service{Writer: writer, Keyring: c.Keyring, Migrations: s.Migrations, GatewayURL: c.GatewayURL, Hook: c.Hook}
	s.Checkup = &checkup.Service{Store: c.Store, Keyring: c.Keyring, Clusters: s.Clusters, Gateways: s.Gateways, Migrations: s.Migrations, Tenants: s.Tenants}
	return s
}
