package script

import (
	"hash/maphash"
	"sync"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// Limits bound one tenant's scripts.
type Limits struct {
	ledger.ScriptLimits
	// ScriptBytes bounds each one.
	ScriptBytes int
}

// Store is one tenant's scripts. The ledger holds them, and each gateway caches
// those it has used until it hears that they were flushed, or may have missed
// hearing so. Failures come back as error replies that are fit for the tenant.
// Where a method takes late, that is how much of its deadline the client's command has used.
type Store struct {
	tenant snapshot.TenantID
	limits Limits
	ledger *ledger.Ledger
	// changed is how gateways tell each other of SCRIPT FLUSH and of bans.
	changed *pubsub.Signal
	sharing *periodic.Job
	// housekeeping returns a router on which scripts can be compiled.
	housekeeping func() *route.Router
	// migrating reports whether the tenant may be switched to another ledger.
	migrating func() bool
	// seed keeps the tenant's groups apart from those of other tenants and gateways.
	seed maphash.Seed

	mu     sync.RWMutex
	cached map[string]*Script
	bytes  int
	// generation rises when the cache is dropped. A script that was read from the ledger in an earlier generation may
	// have been flushed since, so it is not cached.
	generation int
	// bans has the end of each ban, and unshared those that other gateways have yet to hear of. The ledger was last
	// asked for its bans in bansGeneration, and unread says that it did not answer.
	bans, unshared map[string]time.Time
	bansGeneration int
	unread         bool
	// stops are the latest runs on this gateway that were stopped at a limit, oldest first.
	stops []stop
}

// NewStore returns a tenant's store. It connects to nothing until it is used.
func NewStore(tenant snapshot.TenantID, limits Limits, l *ledger.Ledger, hub *pubsub.Hub, housekeeping func() *route.Router, migrating func() bool) *Store {
	s := &Store{tenant: tenant, limits: limits, ledger: l, housekeeping: housekeeping, migrating: migrating, seed: maphash.MakeSeed(), bansGeneration: -1}
	s.bans, s.unshared = make(map[string]time.Time), make(map[string]time.Time)
	s.sharing = periodic.New(s.shareBans)
	s.changed = hub.NewSignal("scripts", s.forget)
	return s
}

// Close stops listening to other gateways.
func (s *Store) Close() {
	s.sharing.Close()
	s.changed.Close()
}

// Cached returns a script without asking anyone, or nil.
func (s *Store) Cached(sha string) *Script {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.cached[sha]
}

// Find returns a script that is not Cached, or nil. That is also the answer while the
// ledger is away, since clients then send the source, which needs no ledger.
func (s *Store) Find(sha string, late time.Duration) *Script {
	generation := s.watch()
	source, found := s.ledger.Script(sha, late)
	if !found {
		return nil
	}
	script, err := wrap(s.tenant, source)
	if err != nil {
		return nil // The client will send the source, and be told why.
	}
	return s.remember(script, generation)
}

// Admit returns the script for EVAL, compiling it on the node that will run it.
// It can run even where the ledger is away or full.
func (s *Store) Admit(source []byte, keys [][]byte, late time.Duration) (*Script, []byte) {
	script, failed := s.compile(source, keys, late)
	if failed != nil {
		return nil, failed
	}
	s.Keep(script)
	return script, nil
}

// Keep stores a script that EVAL brought, until another needs its room. The script
// can run without the ledger, so a silent one is left to answer in the background.
func (s *Store) Keep(script *Script) {
	const patience = 250 * time.Millisecond
	generation, stored := s.watch(), make(chan struct{})
	go func() {
		defer close(stored)
		s.durably(func() { s.ledger.PutScript(script.SHA, script.Source, false, s.limits.ScriptLimits) })
	}()
	if !s.ledger.Away() {
		select {
		case <-stored:
		case <-time.After(patience):
		}
	}
	s.remember(script, generation)
}

// Load returns the reply to SCRIPT LOAD.
func (s *Store) Load(source []byte) []byte {
	script, failed := s.compile(source, nil, 0)
	if failed != nil {
		return failed
	}
	generation := s.watch()
	var stored bool
	unsure := s.durably(func() { stored, failed = s.ledger.PutScript(script.SHA, source, true, s.limits.ScriptLimits) })
	switch {
	case unsure != nil:
		return unsure
	case failed != nil:
		return failed
	case !stored:
		return resp.Errorf("ERR a tenant can load at most %d scripts, of %d bytes in all; remove them with SCRIPT FLUSH",
			s.limits.Count, s.limits.Bytes)
	}
	return resp.AppendBulk(nil, s.remember(script, generation).SHA)
}

// Exists returns the reply to SCRIPT EXISTS.
func (s *Store) Exists(shas []string) []byte { return s.ledger.HasScripts(shas) }

// Flush returns the reply to SCRIPT FLUSH.
func (s *Store) Flush() []byte {
	defer s.forget()
	var failed []byte
	if unsure := s.durably(func() { failed = s.ledger.DropScripts() }); unsure != nil {
		return unsure
	} else if failed != nil {
		return failed
	}
	if failed := s.changed.Raise(); failed != nil {
		return failed
	}
	return resp.OK()
}

// durably makes a change to the ledger in such a way that a migration's switch carries it over, or returns an error
// reply. A switch copies the scripts after it has fenced the tenant's users. So the change is safe if one of those
// users still works afterwards, and is otherwise repeated on the new ledger.
func (s *Store) durably(change func()) (failed []byte) {
	for {
		router := s.housekeeping()
		change()
		if !s.migrating() && !router.Replaced() {
			return nil
		}
		reply := router.Do(route.Call{Wire: resp.AppendCommand(nil, "PING"), To: router.Map().Anywhere(), Scope: route.OnNode})[0]
		switch {
		case router.Replaced():
		case resp.IsError(reply):
			return reply
		default:
			return nil
		}
	}
}

func (s *Store) compile(source []byte, keys [][]byte, late time.Duration) (*Script, []byte) {
	if len(source) > s.limits.ScriptBytes {
		return nil, resp.Errorf("ERR the script is %d bytes long, and the limit is %d", len(source), s.limits.ScriptBytes)
	}
	if script := s.Cached(SHA(source)); script != nil {
		return script, nil
	}
	script, err := wrap(s.tenant, source)
	if err != nil && err.TooComplex {
		return nil, tooComplex(err.Error())
	}
	// The engine has the last word on what is Lua, and words the error.
	router := s.housekeeping()
	router.Late = late
	compiling := func(source []byte) route.Call {
		return route.Call{Wire: resp.AppendCommand(nil, []byte("EVAL"), compileOnly(source), []byte("0")), To: router.Map().Near(keys)}
	}
	calls := []route.Call{compiling(source)}
	if err == nil {
		calls = append(calls, compiling(script.text(script.confined)))
	}
	replies := router.Do(calls...)
	switch {
	case resp.IsError(replies[0]):
		return nil, replies[0]
	case err != nil:
		return nil, tooComplex(err.Error())
	case !resp.IsError(replies[1]):
		return script, nil
	case string(resp.ErrorCode(replies[1])) == "ERR":
		return nil, tooComplex("with its checks it passes a limit of Lua's (" + string(resp.Text(replies[1])) + ")")
	}
	return nil, replies[1]
}

func tooComplex(why string) []byte {
	return resp.Errorf("ERR the script is too complex to run on a node that others share: %s; simplify it, or split it", why)
}

// watch makes sure that a change will be heard, and returns the present generation.
func (s *Store) watch() int {
	s.changed.Listen()
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.generation
}

func (s *Store) remember(script *Script, generation int) *Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	if generation != s.generation || s.cached[script.SHA] != nil {
		return script
	}
	for sha, other := range s.cached {
		if len(s.cached) < s.limits.Count && s.bytes+len(script.Source) <= s.limits.Bytes {
			break
		}
		delete(s.cached, sha)
		s.bytes -= len(other.Source)
	}
	if s.cached == nil {
		s.cached = make(map[string]*Script)
	}
	s.cached[script.SHA] = script
	s.bytes += len(script.Source)
	return script
}

func (s *Store) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cached, s.bytes = nil, 0
	s.generation++
}
