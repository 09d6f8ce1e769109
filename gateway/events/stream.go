package events

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// stream is the events of one primary, in the order in which they happened there.
type stream struct {
	primary
	listener     *Listener
	subscription *pubsub.Subscription
	closed       chan struct{}

	mu sync.Mutex
	// serving is the side whose events count as the tenant's at this point in the stream, and epoch is its placement's.
	serving *route.Map
	epoch   int64
	// refreshLocked derives the fields down to allChanges from layout. channels has the event that each of the engine's
	// channels stands for, and wanted has the names of the events that the tenant's policy asks for.
	layout                         *Layout
	channels                       map[string]event
	wanted                         map[string]bool
	keyspace, keyevent, allChanges bool
	relabel                        relabel
	// confirmed is the last layout that the present connection is known to have, or nil.
	confirmed *Layout
}

type event struct {
	database int
	name     string
}

// relabel is a script's notice that the next count events named from are to be renamed to. An event that is renamed to
// a name that no tenant can ask for is not published.
type relabel struct {
	from, to string
	count    int
	// first is the SHA-1, in hex, of the first of those events' keys. It is empty once that event has come.
	first string
}

func (l *Listener) newStream(from primary, layout *Layout) *stream {
	s := &stream{primary: from, listener: l, closed: make(chan struct{})}
	s.setServing(layout)
	s.subscription = l.Hub.Listen(from.pool, from.node, s)
	return s
}

func (s *stream) close() {
	close(s.closed)
	s.subscription.Close()
}

// setServing takes the serving side from a layout, unless the node has already announced a later epoch.
func (s *stream) setServing(layout *Layout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layout.Leader != nil && layout.Leader.Epoch >= s.epoch {
		s.serving, s.epoch = layout.Leader, layout.Leader.Epoch
	}
}

// refreshLocked recomputes the channels and the wanted events if the listener has a new layout.
func (s *stream) refreshLocked() {
	layout := s.listener.layout.Load()
	if layout == s.layout {
		return
	}
	s.layout, s.channels, s.wanted = layout, make(map[string]event), make(map[string]bool)
	s.keyspace, s.keyevent = layout.Wanted.Has(engine.KeyspaceChannels), layout.Wanted.Has(engine.KeyeventChannels)
	s.allChanges = layout.Wanted.Has(engine.AllChanges)
	for name := range namesOf(layout.Wanted) {
		s.wanted[name] = true
	}
	for name := range namesOf(layout.Wanted.OnNodes()) {
		for index, number := range layout.Sources[s.pool] {
			s.channels["__keyevent@"+strconv.Itoa(number)+"__:"+name] = event{index, name}
		}
	}
}

// SubscribeCommands implements pubsub.Receiver. It subscribes to the tenant's channel for notices, and to every
// event's.
func (s *stream) SubscribeCommands() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refreshLocked()
	words := []string{"SUBSCRIBE", s.listener.Channel}
	for channel := range s.channels {
		words = append(words, channel)
	}
	return resp.AppendCommand(nil, words...)
}

func (s *stream) confirm(layout *Layout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = layout
}

func (s *stream) hasConfirmed(layout *Layout) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.confirmed == layout
}

// OnSubscribed implements pubsub.Receiver. Changes before the subscription were missed, as in an interruption.
func (s *stream) OnSubscribed() { s.OnInterrupted() }

// OnInterrupted implements pubsub.Receiver. Clients in BCAST mode may have missed a change, so they must drop their
// caches, unless this cluster serves none of the tenant's keys.
func (s *stream) OnInterrupted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.relabel, s.confirmed = (relabel{}), nil
	if slices.Contains(s.serving.Clusters, s.pool.Cluster()) {
		s.listener.Broadcast.InvalidateAll()
	}
}

// OnPush implements pubsub.Receiver. It takes "message CHANNEL TEXT", which is an event or a notice.
func (s *stream) OnPush(words [][]byte) {
	if len(words) != 3 || string(words[0]) != "message" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refreshLocked()
	if e, known := s.channels[string(words[1])]; known {
		s.forwardLocked(e, words[2])
	} else if string(words[1]) == s.listener.Channel {
		s.applyNoticeLocked(words[2])
	}
}

func (s *stream) applyNoticeLocked(text []byte) {
	if notice, ok := bytes.CutPrefix(text, []byte(keyspace.RelabelNotice)); ok {
		s.relabel = parseRelabel(notice)
	} else if epoch, ok := bytes.CutPrefix(text, []byte(snapshot.SwitchNotice)); ok {
		s.switchLocked(epoch)
	}
}

func parseRelabel(notice []byte) relabel {
	fields := bytes.SplitN(notice, []byte(" "), 4)
	if len(fields) < 4 {
		return relabel{}
	}
	count, _ := resp.ParseInt(fields[2])
	return relabel{from: string(fields[0]), to: string(fields[1]), count: int(count), first: string(fields[3])}
}

// apply returns the name under which to pass on an event, and counts the event if the notice covers it.
func (r *relabel) apply(name string, key []byte) string {
	if r.count <= 0 || name != r.from {
		return name
	}
	if r.first != "" && r.first != fmt.Sprintf("%x", sha1.Sum(key)) { // The notice came from another node.
		r.count = 0
		return name
	}
	r.count, r.first = r.count-1, ""
	return r.to
}

// switchLocked acts on the mover's notice that a new epoch begins here. The notice can arrive before the snapshot that
// has the epoch. The side that serves from here on is then the one that the layout still calls the follower.
func (s *stream) switchLocked(digits []byte) {
	switch epoch, _ := resp.ParseInt(digits); {
	case epoch <= s.epoch || s.layout.Leader == nil:
	case s.layout.Leader.Epoch == epoch:
		s.serving, s.epoch = s.layout.Leader, epoch
	case s.layout.Leader.Epoch == epoch-1 && s.layout.Follower != nil:
		s.serving, s.epoch = s.layout.Follower, epoch
	}
}

// forwardLocked queues an event for delivery, if clients want it and this node's cluster serves the key.
func (s *stream) forwardLocked(e event, key []byte) {
	e.name = s.relabel.apply(e.name, key)
	wanted, cluster := s.wanted[e.name], s.pool.Cluster()
	queued := queuedEvent{
		event: e, key: key, keyspace: wanted && s.keyspace, keyevent: wanted && s.keyevent,
		invalidates: s.allChanges && e.name != "keymiss" && e.name != "new",
	}
	switch {
	case !queued.keyspace && !queued.keyevent && !queued.invalidates, bytes.Contains(key, []byte(keyspace.MarkerName)):
	case s.serving.Clusters[s.serving.TargetOf(key).Cluster] == cluster:
		s.listener.delivery.add(queued)
	case e.name == "expired":
		s.listener.expiries.add(lookup{queued, cluster, time.Now().Add(lookupTimeout)})
	}
}
