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
	origin
	listener     *Listener
	subscription *pubsub.Subscription
	closed       chan struct{}

	mu sync.Mutex
	// serving says which cluster's events are the tenant's, as of this point in the stream, and of epoch.
	serving *route.Map
	epoch   int64
	// channels has what each of the engine's channels stands for, and passed the events that the tenant wants, as of layout.
	layout                         *Layout
	channels                       map[string]event
	passed                         map[string]bool
	keyspace, keyevent, allChanges bool
	relabel                        relabel
	// confirmed is the last layout that the present connection is known to have, or nil.
	confirmed *Layout
}

type event struct {
	database int
	name     string
}

// relabel is what keyspace.RelabelFunction has said of the next events.
type relabel struct {
	from, to string
	count    int
	// first is the SHA-1 of the key of the first of them, in hex, until that has come.
	first string
}

func (l *Listener) newStream(from origin, layout *Layout) *stream {
	s := &stream{origin: from, listener: l, closed: make(chan struct{})}
	s.follow(layout)
	s.subscription = l.Hub.Listen(from.pool, from.node, s)
	return s
}

func (s *stream) close() {
	close(s.closed)
	s.subscription.Close()
}

// follow takes a layout's word for who serves the keys, unless the node has told of a later epoch.
func (s *stream) follow(layout *Layout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layout.Leader != nil && layout.Leader.Epoch >= s.epoch {
		s.serving, s.epoch = layout.Leader, layout.Leader.Epoch
	}
}

// refreshLocked brings the channels up to date.
func (s *stream) refreshLocked() {
	layout := s.listener.layout.Load()
	if layout == s.layout {
		return
	}
	s.layout, s.channels, s.passed = layout, make(map[string]event), make(map[string]bool)
	s.keyspace, s.keyevent = layout.Wanted.Has(engine.KeyspaceChannels), layout.Wanted.Has(engine.KeyeventChannels)
	s.allChanges = layout.Wanted.Has(engine.AllChanges)
	for name := range namesOf(layout.Wanted) {
		s.passed[name] = true
	}
	for name := range namesOf(layout.Wanted.OnNodes()) {
		for index, number := range layout.Sources[s.pool] {
			s.channels["__keyevent@"+strconv.Itoa(number)+"__:"+name] = event{index, name}
		}
	}
}

// Subscriptions returns the command for all of the layout's.
func (s *stream) Subscriptions() []byte {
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

func (s *stream) has(layout *Layout) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.confirmed == layout
}

// Subscribed follows a time in which the node's changes went unheard.
func (s *stream) Subscribed() { s.Interrupted() }

// Interrupted matters only to clients that cache. A cluster that serves no key has none of theirs.
func (s *stream) Interrupted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.relabel, s.confirmed = (relabel{}), nil
	if slices.Contains(s.serving.Clusters, s.pool.Cluster()) {
		s.listener.Broadcast.Lost()
	}
}

// Heard takes "message CHANNEL TEXT".
func (s *stream) Heard(words [][]byte) {
	if len(words) != 3 || string(words[0]) != "message" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refreshLocked()
	if e, known := s.channels[string(words[1])]; known {
		s.passLocked(e, words[2])
	} else if notice, relabels := bytes.CutPrefix(words[2], []byte(keyspace.RelabelNotice)); relabels && string(words[1]) == s.listener.Channel {
		s.relabel = parseRelabel(notice)
	} else if epoch, switches := bytes.CutPrefix(words[2], []byte(snapshot.SwitchNotice)); switches && string(words[1]) == s.listener.Channel {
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

// apply returns the event that one stands for.
func (r *relabel) apply(name string, key []byte) string {
	if r.count <= 0 || name != r.from {
		return name
	}
	if r.first != "" && r.first != fmt.Sprintf("%x", sha1.Sum(key)) { // It was about another node.
		r.count = 0
		return name
	}
	r.count, r.first = r.count-1, ""
	return r.to
}

func (s *stream) switchLocked(digits []byte) {
	switch epoch, _ := resp.ParseInt(digits); {
	case epoch <= s.epoch || s.layout.Leader == nil:
	case s.layout.Leader.Epoch == epoch:
		s.serving, s.epoch = s.layout.Leader, epoch
	case s.layout.Leader.Epoch == epoch-1 && s.layout.Follower != nil:
		s.serving, s.epoch = s.layout.Follower, epoch
	}
}

func (s *stream) passLocked(e event, key []byte) {
	e.name = s.relabel.apply(e.name, key)
	passed, cluster := s.passed[e.name], s.pool.Cluster()
	queued := queuedEvent{
		event: e, key: key, keyspace: passed && s.keyspace, keyevent: passed && s.keyevent,
		invalidates: s.allChanges && e.name != "keymiss" && e.name != "new",
	}
	switch {
	case !queued.keyspace && !queued.keyevent && !queued.invalidates, bytes.Contains(key, []byte(keyspace.MarkerName)):
	case s.serving.Clusters[s.serving.TargetOf(key).Cluster] == cluster:
		s.listener.delivery.add(queued)
	case e.name == "expired":
		s.listener.expiries.add(lookup{queued, cluster, time.Now().Add(lookupPatience)})
	}
}
