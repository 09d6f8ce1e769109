package mover

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/internal/command"
)

const (
	// A node shows only each client's last command, so it is asked outsiderLooks times,
	// and up to mostLooks while a client may be hiding writes behind reads.
	outsiderLooks = 30
	mostLooks     = 100
	outsiderRest  = 40 * time.Millisecond
	// quietSeconds is how long a client that has written must have been idle, and
	// restingSeconds one that has read.
	quietSeconds   = 3
	restingSeconds = 2
)

// CheckOutsiders names a client that writes to an external cluster's adopted databases, or may, as
// a user that ours reports false for. The fence would not stop it.
func (f *Fence) CheckOutsiders(ctx context.Context, ours func(user string) bool) error {
	return each(f.posts, func(p *post) error {
		if !p.cluster.External || len(p.member.Slots) == 0 {
			return nil
		}
		for look := 1; ; look++ {
			list, err := p.text(ctx, "CLIENT", "LIST", "TYPE", "normal")
			if err != nil {
				return err
			}
			var busy error
			for client := range clientsIn(list) {
				idle, _ := strconv.Atoi(client("idle"))
				switch spec := command.Commands().Named(client("cmd")); {
				case spec == nil || ours(client("user")) || !p.cluster.Whole && client("db") != decimal(p.cluster.Databases[0]):
				case writes(spec) && (idle < quietSeconds || strings.Contains(client("flags"), "b")):
					return fmt.Errorf("the client at %s still writes to %s directly, last with %s; point it at the gateway", client("addr"), p.addr, spec.Name)
				case len(spec.KeySpecs) > 0 && idle < restingSeconds:
					busy = fmt.Errorf("the client at %s keeps using %s directly, last with %s, and may write too; point it at the gateway", client("addr"), p.addr, spec.Name)
				}
			}
			if look >= outsiderLooks && busy == nil || look == mostLooks {
				return busy
			}
			if !sleep(ctx, outsiderRest) {
				return ctx.Err()
			}
		}
	})
}

// writes reports whether a command may change keys.
func writes(spec *command.Spec) bool {
	return spec.Writes || slices.Contains([]string{"exec", "eval", "evalsha", "fcall"}, spec.Name)
}
