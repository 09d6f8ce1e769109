package tracking

import (
	"sync"
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
)

const (
	// maxRelayBytes bounds the names that wait to be sent. Beyond it, every key is invalidated instead.
	maxRelayBytes = 256 << 10
	// relayPause lets names collect between two batches, since a cluster repeats each message on every node. relayRetry
	// is the further pause after a batch has failed.
	relayPause = 2 * time.Millisecond
	relayRetry = 100 * time.Millisecond
)

// Relay is a Sink that forwards invalidations in batches to another connection, which may be on another gateway. If a
// batch may have been lost, it invalidates every key. It is safe for concurrent use.
type Relay struct {
	send    func(keys []byte) (sent bool)
	sending *periodic.Job

	mu    sync.Mutex
	names []byte
	count int
	all   bool
}

// NewRelay returns a relay that calls send with a RESP array of names, or with nil for all keys. send may block.
func NewRelay(send func(keys []byte) (sent bool)) *Relay {
	r := &Relay{send: send}
	r.sending = periodic.New(r.flush)
	return r
}

// Push adds the keys of an invalidation to the next batch.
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
	time.Sleep(relayPause)
	return periodic.Never
}

// Close drops what has not been sent. It waits for a batch that is under way.
func (r *Relay) Close() { r.sending.Close() }
