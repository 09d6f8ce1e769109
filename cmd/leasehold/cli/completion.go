package cli

import (
	"context"
	"io"
	"time"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"example.com/leasehold/tenantd/api"
)

// completionTimeout is as long as somebody waits after a tab.
const completionTimeout = 2 * time.Second

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Run(parsed *kong.Context) error {
	script := "complete -C leasehold leasehold\n"
	switch c.Shell {
	case "zsh":
		script = "autoload -U +X bashcompinit && bashcompinit\n" + script
	case "fish":
		script = `complete -c leasehold -f -a '(begin; set -lx COMP_LINE (commandline -cp); leasehold; end)'` + "\n"
	}
	_, err := io.WriteString(parsed.Stdout, script)
	return err
}

// Complete prints the words that could come next and exits, if a shell has asked for them.
func Complete(ctx context.Context, parser *kong.Kong) {
	tenants := func(s *session, ctx context.Context) ([]api.ListedTenant, error) {
		return s.tenants(ctx, api.TenantFilter{})
	}
	kongplete.Complete(parser, kongplete.WithPredictors(map[string]complete.Predictor{
		"file":    complete.PredictFiles("*"),
		"tenant":  predictNames(ctx, tenants, func(t api.ListedTenant) string { return t.Name }),
		"team":    predictNames(ctx, (*session).teams, func(t api.Team) string { return t.Name }),
		"cluster": predictNames(ctx, (*session).clusters, func(c api.Cluster) string { return c.Name }),
	}))
}

// predictNames offers nothing where tenantd cannot be asked: an error would land amid what is being typed.
func predictNames[T any](ctx context.Context, list func(*session, context.Context) ([]T, error), nameOf func(T) string) complete.PredictFunc {
	return func(complete.Args) (names []string) {
		ctx, cancel := context.WithTimeout(ctx, completionTimeout)
		defer cancel()
		var c connection
		if _, err := kong.Must(&c).Parse(nil); err != nil { // for its variables and defaults
			return nil
		}
		s, err := c.open(nil)
		if err != nil {
			return nil
		}
		objects, _ := list(s, ctx)
		for _, object := range objects {
			names = append(names, printable(nameOf(object)))
		}
		return names
	}
}
