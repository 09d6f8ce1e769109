package backend

import (
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"
)

// Each primary is asked for its run ID about every runCheckEvery, and runChecks of them at once.
const (
	runCheckEvery = 3 * time.Second
	runChecks     = 16
)

var runID = regexp.MustCompile(`run_id:\w+`)

// primaryRun follows the run ID of one primary, which differs for each start of its process.
type primaryRun struct {
	client valkey.Client // nil while it cannot be reached
	id     string
}

// WatchRestarts has lost called whenever keys may have gone without a command, until the cluster is closed: when
// a primary has restarted, or another node has become one. An idle tenant's own connections would show neither.
func (c *Cluster) WatchRestarts(lost func()) {
	c.running.Go(func() {
		runs := make(map[string]*primaryRun)
		defer func() {
			for _, run := range runs {
				run.disconnect()
			}
		}()
		for looked := c.Recheck(""); ; {
			select {
			case <-c.ctx.Done():
				return
			case <-looked:
				looked = nil
			case <-time.After(runCheckEvery/2 + rand.N(runCheckEvery)):
			}
			if known := len(runs) > 0; c.checkRuns(runs) && known {
				lost()
			}
		}
	})
}

// checkRuns brings runs up to date, and reports whether a primary has given a run ID that is new.
func (c *Cluster) checkRuns(runs map[string]*primaryRun) (changed bool) {
	primaries := c.Topology().Primaries
	for addr, run := range runs {
		if !slices.Contains(primaries, addr) {
			run.disconnect()
			delete(runs, addr)
		}
	}
	var asking errgroup.Group
	asking.SetLimit(runChecks)
	news := make([]bool, len(primaries))
	for i, addr := range primaries {
		if runs[addr] == nil {
			runs[addr] = new(primaryRun)
		}
		run := runs[addr]
		asking.Go(func() error {
			news[i] = run.check(c, addr)
			return nil
		})
	}
	_ = asking.Wait() // A node that does not answer is asked again next time.
	return slices.Contains(news, true)
}

// check reports whether the node gives another run ID than it last did.
func (r *primaryRun) check(c *Cluster, addr string) (changed bool) {
	if r.client == nil {
		access := c.access()
		access.PingEvery = time.Minute // The checks find a dead connection, and pings would only wake an idle gateway.
		client, err := access.Dial(addr)
		if err != nil {
			return false
		}
		r.client = client
	}
	ctx, cancel := context.WithTimeout(c.ctx, askTimeout)
	defer cancel()
	info, err := r.client.Do(ctx, r.client.B().Info().Section("server").Build()).ToString()
	if err != nil {
		r.disconnect()
		return false
	}
	id := runID.FindString(info)
	changed, r.id = id != r.id, id
	return changed
}

func (r *primaryRun) disconnect() {
	if r.client != nil {
		r.client.Close()
		r.client = nil
	}
}
