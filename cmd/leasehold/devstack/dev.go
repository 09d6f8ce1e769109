package devstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/tenantd/api"
)

// DevOptions are the flags of `leasehold dev`, and the path of its binary.
type DevOptions struct {
	Binary string
	Dir    string
	// PortBase is the first of PortSpan ports, or 0 for the customary ones.
	PortBase int
	Gateways int
	Replicas int
}

func (o DevOptions) validate() error {
	const firstBase, lastBase = 1024, math.MaxUint16 + 1 - PortSpan
	switch {
	case o.Dir == "":
		return errors.New("--dir must not be empty")
	case o.PortBase != 0 && (o.PortBase < firstBase || o.PortBase > lastBase):
		return fmt.Errorf("--port-base must be from %d to %d", firstBase, lastBase)
	case o.Gateways < 1 || o.Gateways > maxGateways:
		return fmt.Errorf("--gateways must be from 1 to %d", maxGateways)
	case o.Replicas < 0 || o.Replicas > maxReplicas:
		return fmt.Errorf("--replicas must be from 0 to %d", maxReplicas)
	}
	return nil
}

// RunDev runs a stack in a folder that outlives it, until ctx ends. It prints
// how to connect to out, and reports children that die to log.
func RunDev(ctx context.Context, options DevOptions, out io.Writer, log *slog.Logger) (err error) {
	if err := options.validate(); err != nil {
		return err
	}
	host, err := NewHost(options.Dir, func(p *Process, state *os.ProcessState) {
		log.Error("a child died and will not be restarted", "name", p.Name(), "pid", state.Pid(), "how", state.String(), "log", p.LogPath())
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	if err := host.lock(); err != nil {
		return err
	}
	// The file's presence means that the stack is ready.
	manifestPath := filepath.Join(host.dir, ManifestFile)
	if err := os.RemoveAll(manifestPath); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(manifestPath)) }()

	stack, demo, err := host.startDev(ctx, options)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	link, err := stack.API.CreateLink(ctx, api.NewLink{ExpiresInSeconds: new(int64(24 * time.Hour / time.Second))})
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return fmt.Errorf("ask for a link to the console: %w", err)
	}
	if _, err := io.WriteString(out, stack.greeting(demo, stack.API.URL+link.Path)); err != nil {
		return fmt.Errorf("print how to connect: %w", err)
	}
	if err := writeJSON(manifestPath, stack.manifest()); err != nil {
		return err
	}
	<-ctx.Done()
	log.Info("stopping")
	return nil
}

func (h *Host) startDev(ctx context.Context, options DevOptions) (*Stack, api.IssuedCredential, error) {
	var none api.IssuedCredential
	state, err := h.loadState(options)
	if err != nil {
		return nil, none, err
	}
	layout, clusters := layoutAt(options.PortBase), DefaultClusters(options.Replicas)
	for i := range clusters {
		clusters[i].username = state.NodeUser
	}
	if err := h.checkNeeds(ctx, layout.ports(options.Gateways, clusters)); err != nil {
		return nil, none, err
	}
	// Only now is the folder tied to its ports.
	if err := h.saveState(state); err != nil {
		return nil, none, err
	}
	stack, err := h.StartStack(ctx, StackOptions{
		Binary: options.Binary, Gateways: options.Gateways, Clusters: clusters, layout: layout, secrets: state.Secrets,
	})
	if err != nil {
		return nil, none, err
	}
	if state.Demo, err = stack.ensureDemo(ctx, state.Demo); err != nil {
		return nil, none, fmt.Errorf("prepare tenant %s: %w", Demo, err)
	}
	return stack, state.Demo, h.saveState(state)
}

// checkNeeds names what is missing before anything is started.
func (h *Host) checkNeeds(ctx context.Context, ports []int) error {
	_, errValkey := tools.Valkey().Find(ctx)
	_, errPostgres := tools.Postgres().Find(ctx)
	if err := errors.Join(errValkey, errPostgres); err != nil {
		return err
	}
	for _, port := range ports {
		if err := h.claimPort(port); err != nil {
			return fmt.Errorf("%w; free it, or choose other ports with --port-base", err)
		}
	}
	return nil
}

// ensureDemo returns a working credential for the tenant Demo: known, unless
// that or the tenant has been deleted since the last run.
func (s *Stack) ensureDemo(ctx context.Context, known api.IssuedCredential) (api.IssuedCredential, error) {
	_, err := s.API.GetTenant(ctx, Demo)
	switch {
	case api.Status(err) == http.StatusNotFound:
		tenant, err := s.API.CreateTenant(ctx, api.NewTenant{Name: Demo, Team: Demo})
		return tenant.Credential, err
	case err != nil:
		return api.IssuedCredential{}, err
	case known.Secret != "" && s.Gateways[0].accepts(known):
		return known, nil
	}
	return s.API.CreateCredential(ctx, Demo, api.NewCredential{})
}

func (g *Gateway) accepts(credential api.IssuedCredential) bool {
	client, err := g.Access(credential).Dial(g.Addr)
	if err == nil {
		client.Close()
	}
	return err == nil
}
