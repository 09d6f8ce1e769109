package client

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	hotKeyRefusal = "THROTTLED hot key "
	// namedBytes is the most of a key that the gateway's refusal holds.
	namedBytes = 256
	// maxHotKeys bounds the limits that are kept. The least used one makes room.
	maxHotKeys = 1024
	// hotFor is how long a limit outlasts the gateway's last refusal. Only by
	// going over it again can the client find out that it was lifted.
	hotFor = 2 * time.Second
)

// hotKeys holds each key that the gateway has named to the rate that it gave.
type hotKeys struct {
	seed maphash.Seed
	// until is when the last limit ends. Past it, commands need no lock or hash.
	until atomic.Pointer[time.Time]

	mu sync.Mutex
	// limits are by the hash of the key, which can be of any size.
	limits *simplelru.LRU[uint64, *keyLimit]
}

type keyLimit struct {
	limiter *rate.Limiter
	until   time.Time
	// commands are those that the gateway refused. In another, such as PUBLISH,
	// the same word need not be a key.
	commands []string
}

func newHotKeys() *hotKeys {
	limits, _ := simplelru.NewLRU[uint64, *keyLimit](maxHotKeys, nil) // fails only for a size below 1
	return &hotKeys{seed: maphash.MakeSeed(), limits: limits}
}

// learn takes the gateway's refusal of a request.
func (h *hotKeys) learn(r *request, refusal string) {
	var name string
	var perSecond int
	if _, err := fmt.Sscanf(refusal, hotKeyRefusal+"%q is limited to %d", &name, &perSecond); err != nil || perSecond < 0 {
		return
	}
	key, found := keyNamed(name, r.keys())
	if !found {
		return
	}
	hash := maphash.String(h.seed, key)
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	limit, known := h.limits.Get(hash)
	if !known || now.After(limit.until) || limit.limiter.Burst() != perSecond {
		limit = &keyLimit{limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond)}
		limit.limiter.AllowN(now, perSecond) // the gateway has nothing saved up either
		h.limits.Add(hash, limit)
	}
	if !slices.Contains(limit.commands, r.name) {
		limit.commands = append(limit.commands, strings.Clone(r.name))
	}
	limit.until = now.Add(hotFor)
	h.until.Store(new(limit.until))
}

// keyNamed finds the key that a refusal names, unless the name was cut and fits several.
func keyNamed(name string, keys []string) (named string, found bool) {
	for _, key := range keys {
		if cut(key) != name {
			continue
		}
		if found && key != named {
			return "", false
		}
		named, found = key, true
	}
	return named, found
}

func cut(key string) string { return key[:min(len(key), namedBytes)] }

// take pays for a request on each of its hot keys, or returns why it cannot.
func (h *hotKeys) take(r *request) error {
	if until := h.until.Load(); until == nil || time.Now().After(*until) {
		return nil
	}
	for _, key := range r.keys() {
		if perSecond, ok := h.allow(maphash.String(h.seed, key), r.name); !ok {
			return fmt.Errorf("the client holds hot key %q to the gateway's limit of %d operations a second", cut(key), perSecond)
		}
	}
	return nil
}

func (h *hotKeys) allow(hash uint64, command string) (perSecond int, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	limit, known := h.limits.Get(hash)
	if !known || now.After(limit.until) || !slices.Contains(limit.commands, command) {
		return 0, true
	}
	return limit.limiter.Burst(), limit.limiter.AllowN(now, 1)
}
