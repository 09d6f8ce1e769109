// Package rest serves tenantd over HTTP: the operations of package api for admins and teams, the snapshot feed and
// usage reports for holders of the gateway token, and health checks for anyone. It only translates, and package service decides.
package rest

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/service"
)

const (
	maxBodyBytes   = 256 << 10
	requestTimeout = time.Minute
	readyTimeout   = 2 * time.Second
	securityScheme = "token"
)

// Config is what the handler serves.
type Config struct {
	Service      *service.Service
	Feed         *feed.Feed
	GatewayToken auth.Token
	// Console, unless nil, is given the OpenAPI document and serves every other path.
	Console func(*huma.OpenAPI) http.Handler
	// Ready fails while the registry cannot be read and written.
	Ready   func(context.Context) error
	Metrics *prometheus.Registry
	Log     *slog.Logger
}

type server struct {
	Config
	huma     huma.API
	requests *prometheus.HistogramVec
	// operations has each that is served, by its id.
	operations map[string]api.Operation
	// topic is the tag of the routes that are being added.
	topic string
}

// New returns the handler for every route but the metrics, which Monitoring has.
func New(config Config) http.Handler {
	router := chi.NewRouter()
	router.Use(middleware.SetHeader("Cache-Control", "no-store"), middleware.SetHeader("X-Content-Type-Options", "nosniff"), assumeJSON)
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			if router.Match(chi.NewRouteContext(), method, r.URL.Path) {
				w.Header().Add("Allow", method)
			}
		}
		writeProblem(w, http.StatusMethodNotAllowed, "the route does not take this method")
	})

	s := &server{Config: config, huma: humachi.New(router, restConfig())}
	s.requests = promauto.With(config.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name: "leasehold_tenantd_request_duration_seconds", Help: "Time taken to answer REST requests.",
	}, []string{"operation", "code"})
	s.huma.UseMiddleware(s.measure, s.authorize)
	document := s.routeOperations()
	var console http.Handler
	if config.Console != nil {
		console = config.Console(document)
	}
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		if console == nil || strings.HasPrefix(r.URL.Path, "/v1/") || strings.HasPrefix(r.URL.Path, "/internal/") {
			writeProblem(w, http.StatusNotFound, "there is no such route; /openapi.json lists them")
		} else {
			console.ServeHTTP(w, r)
		}
	})

	router.Get(snapshot.FeedPath, s.serveFeed)
	router.Post(snapshot.WitnessPath, s.serveWitness)
	router.Post(snapshot.ChangePath, s.serveChange)
	router.Post(snapshot.HeartbeatPath, s.serveHeartbeat)
	router.Post(usage.ReportPath, s.serveReport)
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		router.MethodFunc(method, "/healthz", serveOK)
		router.MethodFunc(method, "/readyz", s.serveReady)
	}
	return router
}

// routeOperations serves every operation of package api, and returns the document that describes them.
func (s *server) routeOperations() *huma.OpenAPI {
	s.operations = map[string]api.Operation{}
	document := s.huma.OpenAPI()
	for _, topic := range []struct {
		name, about string
		route       func()
	}{
		{"Tenants", "A tenant is a private keyspace, with a quota and a policy.", s.routeTenants},
		{"Health", "What is wrong, and for whom.", s.routeHealth},
		{"Credentials", "Applications sign in to a tenant with these.", s.routeCredentials},
		{"Usage", "What a tenant does, over all gateways.", s.routeUsage},
		{"Keys", "Look at a tenant's keys, and throttle single ones.", s.routeKeys},
		{"Transfers", "Export and import a tenant's keys, as leasehold data does.", s.routeTransfers},
		{"Teams", "A team owns tenants, whose quotas must fit in its budget.", s.routeTeams},
		{"Budget requests", "A team asks for a larger budget, and an admin decides.", s.routeBudgetRequests},
		{"Reports", "What a team reserved and used in a month.", s.routeReports},
		{"People", "Who may sign in to the console, and in which role.", s.routePeople},
		{"Tokens", "Scripts and the CLI sign in to this API with these.", s.routeTokens},
		{"Fleet", "The Valkey deployments that tenants share, and the gateways in front of them.", s.routeClusters},
		{"Migrations", "Move tenants between clusters while they run.", s.routeMigrations},
		{"Faults", "Inject latency, errors and outages, for a time.", s.routeFaults},
		{"Audit", "Who changed what.", s.routeAudit},
	} {
		s.topic, document.Tags = topic.name, append(document.Tags, &huma.Tag{Name: topic.name, Description: topic.about})
		topic.route()
	}
	return document
}

// Document returns the OpenAPI document, without serving anything.
func Document() *huma.OpenAPI {
	return (&server{huma: humachi.New(chi.NewRouter(), restConfig())}).routeOperations()
}

func restConfig() huma.Config {
	config := huma.DefaultConfig("Leasehold", "1")
	config.Info.Description = "Send a token as Authorization: Bearer TOKEN. A write answers once the gateways have applied it. " +
		"A PATCH changes only the fields that it gives. To get the rest of a list, send its next back as cursor until that is empty."
	config.DocsPath = "" // huma's page would load from a CDN
	config.SchemasPath, config.CreateHooks = "", nil
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshalBody}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Transformers = []huma.Transformer{tidyProblem, tagRevision}
	config.RejectUnknownQueryParameters = true
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[api.Limit](), reflect.TypeFor[*int64]())
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{securityScheme: {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{securityScheme: {}}}
	return config
}

func (s *server) measure(ctx huma.Context, next func(huma.Context)) {
	start := time.Now()
	next(ctx)
	s.requests.WithLabelValues(ctx.Operation().OperationID, strconv.Itoa(ctx.Status())).Observe(time.Since(start).Seconds())
}

// admitGateway reports whether a request has the gateway token, and otherwise answers it.
func (s *server) admitGateway(w http.ResponseWriter, r *http.Request) bool {
	if s.GatewayToken.Accepts(auth.Bearer(r.Header.Get("Authorization"))) {
		return true
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	writeProblem(w, http.StatusUnauthorized, "send the gateway token, as Authorization: Bearer TOKEN")
	return false
}

func serveOK(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write([]byte("ok\n"))
}

func (s *server) serveReady(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	if err := s.Ready(ctx); err != nil {
		writeProblem(w, http.StatusServiceUnavailable, whyNotReady(err))
		return
	}
	serveOK(w, r)
}
