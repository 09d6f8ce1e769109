package route

import (
	"slices"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

// Transaction is commands to run between MULTI and EXEC: one such block for each
// place that they touch. Its reply is EXEC's, with an element for each command.
type Transaction struct {
	router  *Router
	trouble *Trouble
	steps   []step
	blocks  []block
	byPlace map[Place]int
	// Database is the index of the database for the commands that are added next. began is that of the router's
	// connections.
	Database, began int
	// Observe, if not nil, is asked about each block's keys from Uses.
	Observe Observe
	// Scope is the Scope of the transaction's calls.
	Scope Scope
	// Timer, if not nil, returns the timer for the calls to a node, which may be nil.
	Timer func(backend.Node) backend.Timer
}

// block is the commands that run atomically on one node.
type block struct {
	place   Place
	placed  bool // false while it holds only commands without keys
	wire    []byte
	count   int
	writes  bool
	scripts []string
	// rewired are the commands that depend on the placement, which wire leaves out.
	rewired []rewiredCommand
	// began is the database of the block's connection, and database the one that its last command is in.
	began, database int
	// read and written are the keys from Uses.
	read, written [][]byte
}

type rewiredCommand struct {
	offset int // in the block's wire
	wire   Rewire
}

// enter has the block's next commands run in a database. A node that refuses the SELECT runs none of the block.
func (b *block) enter(database int) {
	if database != b.database {
		b.rewired = append(b.rewired, rewiredCommand{len(b.wire), func(m *Map, cluster int) []byte {
			return resp.AppendCommand(nil, "SELECT", m.NumberText(cluster, database))
		}})
		b.database, b.count = database, b.count+1
	}
}

// wireOn returns the block as it is sent on a placement.
func (b *block) wireOn(m *Map, cluster int) []byte {
	parts, from := append(make([][]byte, 0, 3+2*len(b.rewired)), []byte(multiCommand)), 0
	for _, run := range b.rewired {
		parts, from = append(parts, b.wire[from:run.offset], run.wire(m, cluster)), run.offset
	}
	return slices.Concat(append(parts, b.wire[from:], []byte(execCommand))...)
}

// step says where one command's reply comes from.
type step struct {
	known []byte // known is a reply that needs no node.
	from  []source
	split *splitCommand
	grew  Grew // nil unless the command is a tenant's script
}

type source struct{ block, element int }

// Begin returns an empty transaction that starts in a database.
func (r *Router) Begin(database int) *Transaction {
	return &Transaction{router: r, trouble: r.Trouble, Database: database, began: database, byPlace: make(map[Place]int)}
}

// Blocks returns the number of separate transactions that nodes will run.
func (t *Transaction) Blocks() int { return len(t.blocks) }

// Guard makes the first block the one for the place of the watched keys, even if it gets no command. It must be called
// before any command is added. began is the database of the watch's connection, and watched has the keys by database. A
// watch sees only its own node, so the block also names the keys in an EXISTS: the node then refuses the block if any
// of them could have been written on another node.
func (t *Transaction) Guard(place Place, began int, watched map[int][][]byte) {
	first := t.blockAt(place)
	t.blocks[first].began, t.blocks[first].database = began, began
	if !t.router.keys.Sharded() {
		return
	}
	for database, keys := range watched {
		t.Database = database
		t.append(first, resp.AppendCommand(nil, append([][]byte{[]byte("EXISTS")}, keys...)...), false)
	}
	t.Database = t.began
}

// Add adds a command whose keys are in one place.
func (t *Transaction) Add(wire []byte, place Place, writes bool) {
	t.steps = append(t.steps, step{from: []source{t.append(t.blockAt(place), wire, writes)}})
}

// AddKeyless adds a command that can run in any block.
func (t *Transaction) AddKeyless(wire []byte, writes bool) {
	if len(t.blocks) == 0 {
		t.blocks = append(t.blocks, block{began: t.began, database: t.began})
	}
	t.steps = append(t.steps, step{from: []source{t.append(0, wire, writes)}})
}

// AddSplit adds a command that is fit for SendSplit.
func (t *Transaction) AddSplit(spec *command.Spec, args [][]byte) {
	s := new(splitCommand)
	s.split(t.router.keys, spec, args, false)
	from := make([]source, len(s.parts))
	for i, p := range s.parts {
		from[i] = t.append(t.blockAt(p.place), p.wire, spec.Writes)
	}
	t.steps = append(t.steps, step{from: from, split: s})
}

// Leads reports whether a key is in the place of the first block, where commands without keys run.
func (t *Transaction) Leads(key []byte) bool {
	return len(t.blocks) > 0 && t.blocks[0].placed && t.blocks[0].place == t.router.keys.Place(key)
}

// SetWire sets how to encode the last command on a placement. That command must have been added with no wire, by Add or
// AddKeyless. wire is not called before the transaction is sent.
func (t *Transaction) SetWire(wire Rewire) {
	b := &t.blocks[t.steps[len(t.steps)-1].from[0].block]
	b.rewired = append(b.rewired, rewiredCommand{len(b.wire), wire})
}

// SetScript says that the last command runs a tenant's script.
func (t *Transaction) SetScript(sha string, grew Grew) {
	last := &t.steps[len(t.steps)-1]
	b := &t.blocks[last.from[0].block]
	last.grew, b.scripts = grew, append(b.scripts, sha)
}

// Uses names keys that a command which has been added reads, writes or both. They are kept.
func (t *Transaction) Uses(keys [][]byte, reads, writes bool) {
	for _, key := range keys {
		b := &t.blocks[t.blockAt(t.router.keys.Place(key))]
		if reads {
			b.read = append(b.read, key)
		}
		if writes {
			b.written = append(b.written, key)
		}
	}
}

// AddReply adds a command whose reply needs no node.
func (t *Transaction) AddReply(reply []byte) { t.steps = append(t.steps, step{known: reply}) }

func (t *Transaction) blockAt(place Place) int {
	index, ok := t.byPlace[place]
	if !ok {
		if len(t.blocks) == 0 || t.blocks[0].placed {
			index = len(t.blocks)
			t.blocks = append(t.blocks, block{began: t.began, database: t.began})
		}
		t.blocks[index].place, t.blocks[index].placed = place, true
		t.byPlace[place] = index
	}
	return index
}

func (t *Transaction) append(index int, wire []byte, writes bool) source {
	b := &t.blocks[index]
	b.enter(t.Database)
	b.wire, b.count, b.writes = append(b.wire, wire...), b.count+1, b.writes || writes
	return source{index, b.count - 1}
}

func (t *Transaction) calls() []Call {
	keys := t.router.keys
	calls := make([]Call, len(t.blocks))
	for i := range t.blocks {
		b := &t.blocks[i]
		b.enter(b.began) // Other clients use the connection next.
		calls[i] = Call{
			Skip: 1 + b.count, To: keys.Anywhere(), Scope: t.Scope, Writes: b.writes, Fragile: keys.Sharded(), Scripts: b.scripts,
		}
		if b.rewired != nil {
			calls[i].Rewire = b.wireOn
		}
		if b.placed {
			calls[i].To = keys.Target(b.place)
		}
		calls[i].Wire, calls[i].To.Database = b.wireOn(keys, calls[i].To.Cluster), t.began
		if t.Timer != nil {
			calls[i].Timer = t.Timer(keys.Node(calls[i].To))
		}
	}
	return calls
}

// tracked returns the calls of some blocks with their observers, after which they must be sent.
func (t *Transaction) tracked(calls []Call, from, to int) []Call {
	for i := from; i < to && t.Observe != nil; i++ {
		t.router.Track(&calls[i], t.Observe(t.blocks[i].read, t.blocks[i].written))
	}
	return calls[from:to]
}

// Send starts a transaction that has at least one block. Like Run, it needs the router to be in the database that it starts in.
func (t *Transaction) Send(outcome Waiter) {
	t.router.start(&fanOut{calls: t.tracked(t.calls(), 0, len(t.blocks)), merge: t.merge, outcome: outcome})
}

// Run runs the transaction after all earlier calls, and returns its reply. With
// a connection that watches keys, the first block runs there, and the others only if
// it does.
func (t *Transaction) Run(watch *DedicatedConn) []byte {
	calls := t.calls()
	var replies [][]byte
	if watch != nil {
		calls[0].Via = watch
		replies = t.router.Do(t.tracked(calls, 0, 1)...)
		if resp.IsNull(replies[0]) || resp.IsError(replies[0]) {
			return replies[0]
		}
	}
	replies = append(replies, t.router.Do(t.tracked(calls, len(replies), len(calls))...)...)
	return t.merge(replies)
}

// merge puts the blocks' replies in the order of the commands. Where some blocks
// ran and others failed, a failed block's error stands for each of its commands.
func (t *Transaction) merge(replies [][]byte) []byte {
	if failure, all := worstError(replies); all && failure != nil {
		return failure
	}
	results := make([][][]byte, len(replies))
	for i, reply := range replies {
		results[i] = resp.Elements(reply)
	}
	result := func(s source, grew Grew) []byte {
		if s.element >= len(results[s.block]) {
			return replies[s.block]
		}
		element := results[s.block][s.element]
		if grew != nil {
			element = grew.unwrap(element, t.router.Version)
		}
		if resp.IsError(element) {
			return t.router.clean(element, t.trouble)
		}
		return element
	}

	elements := make([][]byte, len(t.steps))
	for i, s := range t.steps {
		switch {
		case s.split != nil:
			parts := make([][]byte, len(s.from))
			for j, from := range s.from {
				parts[j] = result(from, nil)
			}
			elements[i] = s.split.merge(nil, parts, t.router.Version, snapshot.PartialFail)
		case s.from != nil:
			elements[i] = result(s.from[0], s.grew)
		default:
			elements[i] = s.known
		}
		if resp.IsError(elements[i]) {
			t.trouble.NotePart(elements[i])
		}
	}
	return resp.Array(elements)
}
