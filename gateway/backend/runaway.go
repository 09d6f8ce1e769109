package backend

import (
	"bytes"
	"time"

	"example.com/leasehold/gateway/resp"
)

const (
	// scriptWatch is how long a connection may be silent on a script before its
	// node is told to kill it. A node hears that only once a script has passed its
	// busy-reply-threshold, so no shorter one is ever killed.
	scriptWatch = 200 * time.Millisecond
	killTimeout = 10 * time.Second
	// killRest spaces out attempts on a script that cannot be killed.
	killRest = 100 * time.Millisecond
)

// Runaway is a job that kept its node from serving anyone.
type Runaway struct {
	// Scripts are the job's, of which one is the cause.
	Scripts       []string
	Cluster, Node string
	// Killed is false where the script has written, and so goes on.
	Killed bool
}

// killing is a SCRIPT KILL, whose answer all who asked for it share.
type killing struct {
	done       chan struct{}
	unkillable bool
	ended      time.Time
}

func (k *killing) Received(reply, _ []byte, _ *Batch) {
	k.unkillable, k.ended = string(resp.ErrorCode(reply)) == "UNKILLABLE", time.Now()
	close(k.done)
}

func (k *killing) Failed(Failure, *Batch) { k.Received(nil, nil, nil) }

// killScript has the script that a node is busy with killed, whoever's it is.
func (c *Cluster) killScript(addr string) *killing {
	c.mu.Lock()
	k := c.killings[addr]
	if k != nil && !k.spent() {
		c.mu.Unlock()
		return k
	}
	k = &killing{done: make(chan struct{})}
	c.killings[addr] = k
	c.mu.Unlock()
	pipe := c.asking.Load().Shared(addr)
	pipe.Send(&Job{Wire: resp.AppendCommand(nil, "SCRIPT", "KILL"), Deadline: time.Now().Add(killTimeout), Receiver: k})
	pipe.Flush()
	return k
}

func (k *killing) spent() bool {
	select {
	case <-k.done:
		return time.Since(k.ended) >= killRest
	default:
		return false
	}
}

// inspect acts on what a reply says about scripts.
func (p *Pipe) inspect(reply []byte, scripts []string) {
	const killed = "-ERR Script killed by user"
	switch {
	case bytes.HasPrefix(reply, []byte("-BUSY ")):
		p.link.cluster.killScript(p.addr)
	case scripts != nil && (bytes.HasPrefix(reply, []byte(killed)) || reply[0] == '*' && bytes.Contains(reply, []byte("\r\n"+killed))):
		p.reportRunaway(scripts, true)
	}
}

func (p *Pipe) reportRunaway(scripts []string, killed bool) {
	p.link.profile.Runaway(Runaway{Scripts: scripts, Cluster: p.link.cluster.Config().Name, Node: p.addr, Killed: killed})
}

// watchScripts runs while scripts are under way.
func (p *Pipe) watchScripts() {
	for p.pause(nil) {
		scripts, heard := p.oldestScripts()
		if scripts == nil {
			return
		}
		silent := func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.heard == heard
		}
		if !p.pause(nil) || !silent() {
			continue
		}
		// A busy node answers every connection but the one whose script it runs.
		if k := p.link.cluster.killScript(p.addr); p.pause(k.done) && k.unkillable && p.pause(nil) && silent() {
			p.reportRunaway(scripts, false)
			for silent() && p.pause(nil) {
			}
		}
	}
}

// pause waits for done, or if it is nil for half of scriptWatch. It reports false
// once the link is closed.
func (p *Pipe) pause(done <-chan struct{}) bool {
	var timeout <-chan time.Time
	if done == nil {
		timeout = time.After(scriptWatch / 2)
	}
	select {
	case <-done:
	case <-timeout:
	case <-p.link.ctx.Done():
	}
	return p.link.ctx.Err() == nil
}

// oldestScripts returns those of the first job under way that has any. With
// none, the watch is over.
func (p *Pipe) oldestScripts() (scripts []string, heard uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := 0; i < p.sent.Len() && scripts == nil; i++ {
		scripts = p.sent.At(i).Scripts
	}
	p.watching = scripts != nil
	return scripts, p.heard
}
