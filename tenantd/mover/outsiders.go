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
	// A node shows only each client's last command, so it is asked outsiderLooks times.
	outsiderLooks = 30
	outsiderRest  = 40 * time.Millisecond
	// quietSeconds is how long a client that has written must have been idle.
	quietSeconds = 3
)

// CheckOutsiders names a client that writes to an external cluster's database as
// a user that ours reports false for. The fence would not stop it.
func (f *Fence) CheckOutsiders(ctx context.Context, ours func(user string) bool) error {
	return each(f.posts, func(p *post) error {
		if !p.cluster.External || len(p.member.Slots) == 0 {
			return nil
		}
		for range outsiderLooks {
			list, err := p.text(ctx, "CLIENT", "LIST", "TYPE", "normal")
			if err != nil {
				return err
			}
			for client := range clientsIn(list) {
				idle, _ := strconv.Atoi(client("idle"))
				if !ours(client("user")) && client("db") == decimal(p.cluster.Database) && writes(client("cmd")) &&
					(idle < quietSeconds || strings.Contains(client("flags"), "b")) {
					return fmt.Errorf("the client at %s still writes to %s directly, last with %s; point it at the gateway", client("addr"), p.addr, client("cmd"))
				}
			}
			if !sleep(ctx, outsiderRest) {
				return ctx.Err()
			}
		}
		return nil
	})
}

// writes reports whether a command may change keys.
func writes(name string) bool {
	spec := command.Commands().Named(name)
	return spec != nil && spec.Writes || slices.Contains([]string{"exec", "eval", "evalsha", "fcall"}, name)
}
