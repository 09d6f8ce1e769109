package tracking

import (
	"sync"
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
)

const (
	// maxRelayBytes of names can wait. After that, everything is invalidated instead.
	maxRelayBytes = 256 << 10
	// relayRest lets names gather, since in a cluster each message goes to every node.
	relayRest  = 2 * time.Millisecond
	relayRetry = 100 * time.Millisecond
)

// Relay is a Sink that sends invalidations on in batches, to a connection that may be on another
// gateway. If a batch may be lost, it invalidates everything instead. It is safe for concurrent use.
type Relay struct {
	send    func(keys []byte) (sent bool)
	sending *periodic.Job

	mu    sync.Mutex
	names []byte
	count int
	all   bool
}

// NewRelay returns a relay whose send is given an array of names, or nothing for all keys. send may block.
func NewRelay(send func(keys []byte) (sent bool)) *Relay {
	r := &Relay{send: send}
	r.sending = periodic.New(r.flush)
	return r
}

// Push takes an invalidation.
func (r *Relay) Push(push []byte) {
	keys := resp.Texts(resp.Elements(push)[1])
	r.mu.Lock()
	r.names, r.count = resp.AppendBulks(r.names, keys...), r.count+len(keys)
	r.all = r.all || keys == nil || len(r.names) > maxRelayBytes
	if r.all {
		r.names, r.count = nil, 0
	}
	r.mu.Unlock()
	r.sending.Within(0)
}

func (r *Relay) flush() time.Duration {
	r.mu.Lock()
	names, count, all := r.names, r.count, r.all
	r.names, r.count, r.all = nil, 0, false
	r.mu.Unlock()
	var keys []byte
	if !all {
		keys = append(resp.AppendArray(nil, count), names...)
	}
	if (all || count > 0) && !r.send(keys) {
		r.Push([]byte(InvalidateAll))
		time.Sleep(relayRetry)
	}
	time.Sleep(relayRest)
	return periodic.Never
}

// Close drops what has not been sent. It waits for a batch that is under way.
func (r *Relay) Close() { r.sending.Close() }
