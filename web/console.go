package web

import (
	"embed"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service"
)

const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed static templates
var files embed.FS

// Config is how people reach the console and sign in to it.
type Config struct {
	// PublicURL is the console's origin as browsers see it. Provider needs it; otherwise it may be nil.
	PublicURL *url.URL
	// Provider is nil where people sign in only with tokens.
	Provider *auth.Provider
	Log      *slog.Logger
}

type console struct {
	Config
	service   *service.Service
	router    *chi.Mux
	templates templates
	// pages has each page's handler by its pattern, so that a refused action can show its page again.
	pages map[string]handler
}

// New returns the console, with a reference page for the API that document describes.
func New(config Config, operations *service.Service, document *huma.OpenAPI) chi.Router {
	c := &console{Config: config, service: operations, router: chi.NewRouter(), templates: parseTemplates(), pages: map[string]handler{}}
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(c.serve(failing(refusal.Forbidden, "this request came from another site, and was not carried out")))
	if config.PublicURL != nil {
		_ = origins.AddTrustedOrigin(config.PublicURL.String()) // PublicURL was validated as an origin.
	}
	c.router.Use(
		middleware.SetHeader("Content-Security-Policy", securityPolicy),
		middleware.SetHeader("Referrer-Policy", "same-origin"),
		middleware.SetHeader("Cross-Origin-Resource-Policy", "same-origin"),
		origins.Handler,
	)
	c.router.NotFound(c.serve(c.optionalSignIn(failing(refusal.NotFound, "there is no such page"))))
	c.router.MethodNotAllowed(c.router.NotFoundHandler())
	c.router.Get("/static/*", serveStatic)
	c.router.Get("/docs", c.serve(c.optionalSignIn(referencePage(document))))
	for _, route := range []func(){
		c.routeSignIn, c.routeTenants, c.routeHealth, c.routeUsage, c.routeKeys, c.routeCredentials, c.routeSettings, c.routeTeams, c.routePeople,
		c.routeRequests, c.routeFleet, c.routeMigrations, c.routeRebalance, c.routeFaults, c.routeAudit,
	} {
		route()
	}
	return c.router
}

func failing(reason refusal.Reason, message string) handler {
	return func(*visit) (reply, error) { return nil, &refusal.Error{Reason: reason, Message: message} }
}
