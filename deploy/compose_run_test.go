package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// localCompose runs the Compose file's services as processes, with their own
// arguments and variables. Only paths and addresses are replaced.
type localCompose struct {
	*testing.T
	host     *devstack.Host
	services map[string]composeService
	// replacements are pairs of a text in the file and what stands for it here.
	replacements []string
}

func (c *localCompose) localize(texts ...string) []string {
	replacer := strings.NewReplacer(c.replacements...)
	local := make([]string, len(texts))
	for i, text := range texts {
		local[i] = replacer.Replace(text)
	}
	return local
}

func (c *localCompose) env(name string) (env []string) {
	for variable, value := range c.services[name].Environment {
		env = append(env, variable+"="+value)
	}
	return c.localize(env...)
}

// place gives an address in the file a free port on loopback.
func (c *localCompose) place(addr string) string {
	port, err := c.host.ReservePorts(1)
	devtest.Check(c, err)
	c.replacements = append(c.replacements, addr, devstack.Addr(port))
	return devstack.Addr(port)
}

func (c *localCompose) startNode(name string) {
	args := c.localize(c.services[name].Command...)
	node := startShippedNode(c.T, c.host, args[0], args[1:]...)
	c.replacements = append(c.replacements, name+":6379", devstack.Addr(node.port))
}

func (c *localCompose) startServer(name string, probe api.Client, env ...string) {
	_, err := c.host.Run(c.Context(), devstack.Program{
		Name:  name,
		Args:  append([]string{devtest.Binary(c)}, c.services[name].Command...),
		Env:   slices.Concat(c.env(name), env, []string{quickExit}),
		Ready: probe.Ready,
	})
	devtest.Check(c, err)
}

func (c *localCompose) register(name string) {
	env := append(c.env(name), pathWith(c.T, filepath.Dir(devtest.Binary(c))))
	runProgram(c.T, env, append([]string{"sh", "compose/register.sh"}, c.localize(c.services[name].Command...)...)...)
}

func TestComposeServicesRegisterWithNoWarningAndServeTenants(t *testing.T) {
	t.Parallel()
	secrets := makeSecrets(t, t.TempDir())
	devtest.Check(t, os.WriteFile(filepath.Join(secrets, "postgres-url"), []byte(devtest.Database(t)), 0o600))
	c := &localCompose{t, devtest.Host(t), readCompose(t).Services, []string{composeSecrets, secrets + "/"}}
	for _, name := range []string{"alpha-1", "alpha-2", "alpha-3", "solo"} {
		c.startNode(name)
	}
	tenantd := c.place("tenantd:8080")
	admin := api.Client{URL: "http://" + tenantd, Token: strings.TrimSpace(textOf(t, filepath.Join(secrets, "admin-token")))}
	c.startServer("tenantd", admin, "LEASEHOLD_LISTEN="+tenantd, "LEASEHOLD_HTTP_LISTEN="+c.place("tenantd:9080"))
	for range 2 { // as at a second `up`
		c.register("register-alpha")
		c.register("register-solo")
	}
	gateway, probe := c.place("gateway:6380"), c.place("gateway:9380")
	c.startServer("gateway", api.Client{URL: "http://" + probe},
		"LEASEHOLD_LISTEN="+gateway, "LEASEHOLD_HTTP_LISTEN="+probe, "LEASEHOLD_STATE_DIR="+c.host.Dir())

	for name, nodes := range map[string]int{"alpha": 3, "solo": 1} {
		cluster := devtest.Must(admin.GetCluster(t.Context(), name))(t)
		if len(cluster.Nodes) != nodes || len(cluster.Warnings) > 0 {
			t.Errorf("%s is %+v, want %d nodes and no warning", name, cluster, nodes)
		}
	}
	devtest.Must(admin.CreateTeam(t.Context(), api.NewTeam{Name: "shop"}))(t)
	for _, mode := range []snapshot.Mode{snapshot.ModeSharded, snapshot.ModeSingle} {
		tenant, err := admin.CreateTenant(t.Context(), api.NewTenant{Name: string(mode), Team: "shop", Mode: mode})
		devtest.Check(t, err)
		client := devtest.Client(t, &devstack.Gateway{Addr: gateway}, tenant.Credential)
		devtest.Eventually(t, func() error {
			return client.Do(t.Context(), client.B().Set().Key("greeting").Value("hello").Build()).Error()
		})
	}
}
