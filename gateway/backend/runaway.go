package backend

import (
	"bytes"
	"slices"
	"time"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

const (
	// scriptWatch is how long a connection may be silent on a script before its
	// node is told to kill it. A node hears that only once a script has passed its
	// busy-reply-threshold, so no shorter one is ever killed.
	scriptWatch = 200 * time.Millisecond
	killTimeout = 10 * time.Second
	// killPause spaces out attempts on a script that cannot be killed.
	killPause = 100 * time.Millisecond
	// blindKills is how many scripts are killed while a connection stays silent, before all its scripts under way are
	// reported. Only a reply would say which of them it was.
	blindKills = 3
)

// Runaway is a script that kept its node from serving anyone.
type Runaway struct {
	// Scripts were under way together, and one of them is the cause.
	Scripts       []string
	Cluster, Node string
	// Killed is false where the script has written, and so goes on.
	Killed bool
}

// scriptKill is one SCRIPT KILL, whose outcome is shared by everyone who asked for it.
type scriptKill struct {
	done               chan struct{}
	killed, unkillable bool
	ended              time.Time
}

func (k *scriptKill) Received(reply, _ []byte) {
	k.killed = bytes.Equal(reply, resp.OK())
	k.unkillable, k.ended = string(resp.ErrorCode(reply)) == "UNKILLABLE", time.Now()
	close(k.done)
}

func (k *scriptKill) Failed(Failure) { k.Received(nil, nil) }

// killScript has the script that a node is busy with killed, whoever's it is.
func (c *Cluster) killScript(addr string) *scriptKill {
	c.mu.Lock()
	k := c.kills[addr]
	if k != nil && !k.mayRepeat() {
		c.mu.Unlock()
		return k
	}
	k = &scriptKill{done: make(chan struct{})}
	c.kills[addr] = k
	c.mu.Unlock()
	c.controlPool.Load().Post(addr, &Job{Wire: resp.AppendCommand(nil, "SCRIPT", "KILL"), Deadline: time.Now().Add(killTimeout), Receiver: k})
	return k
}

func (k *scriptKill) mayRepeat() bool {
	select {
	case <-k.done:
		return time.Since(k.ended) >= killPause
	default:
		return false
	}
}

// ScriptKilled starts a node's error for a script that SCRIPT KILL has ended.
const ScriptKilled = "-ERR Script killed by user with SCRIPT KILL."

// wasKilled reports whether a reply, which may be EXEC's, is of a killed script.
func wasKilled(reply []byte) bool {
	return bytes.HasPrefix(reply, []byte(ScriptKilled)) || bytes.HasPrefix(reply, []byte("*")) && bytes.Contains(reply, []byte("\r\n"+ScriptKilled))
}

// noticeRunaways acts on a reply that shows a script to be stalling the node, or to have been killed for it.
func (c *Conn) noticeRunaways(scripts []string, reply []byte) {
	if string(resp.ErrorCode(reply)) == "BUSY" {
		c.pool.cluster.killScript(c.addr)
	}
	if scripts != nil && wasKilled(reply) {
		c.reportRunaway(scripts, true)
	}
}

// reportRunaway reports scripts that stalled the node, and stops what it can of their
// other runs, each of which would stall it again.
func (c *Conn) reportRunaway(scripts []string, killed bool) {
	c.pool.profile.Runaway(Runaway{Scripts: scripts, Cluster: c.pool.cluster.Config().Name, Node: c.addr, Killed: killed})
	guilty := func(sha string) bool { return slices.Contains(scripts, sha) }
	dropped := c.takeWaiting(func(job *pendingJob) bool { return slices.ContainsFunc(job.scripts, guilty) })
	// A node stops reading a connection once it has failed to write to it.
	if killed && slices.ContainsFunc(c.scripts(), guilty) {
		c.hangUp()
	}
	c.fail(&dropped, Stalling, false)
}

// watchScripts runs while scripts are under way.
func (c *Conn) watchScripts(task *loop.Task) {
	for task.Sleep(scriptWatch / 2); c.scripts() != nil; task.Sleep(scriptWatch / 2) {
		c.watchSilence(task, c.progress)
	}
	c.watching = false
}

// watchSilence has scripts killed until the connection is heard from again.
//
// A busy node answers every connection but the one whose script it runs. That one
// gets no reply until the node has run all that it has read from it, so any of the
// scripts under way may be the cause.
func (c *Conn) watchSilence(task *loop.Task, heard uint64) {
	var last *scriptKill
	kills, reported := 0, false
	for task.Sleep(scriptWatch / 2); c.progress == heard; task.Sleep(scriptWatch / 2) {
		switch {
		case reported:
		case last != nil && last.unkillable, kills == blindKills:
			c.reportRunaway(c.scripts(), !last.unkillable)
			reported = true
		default:
			k := c.pool.cluster.killScript(c.addr)
			task.Off(func() { <-k.done })
			if k.killed && k != last {
				kills++
			}
			last = k
		}
	}
}

// scripts returns the scripts whose replies are due, oldest first, or nil.
func (c *Conn) scripts() (scripts []string) {
	for i := range c.sent.Len() {
		for _, sha := range c.sent.At(i).scripts {
			if !slices.Contains(scripts, sha) {
				scripts = append(scripts, sha)
			}
		}
	}
	return scripts
}
