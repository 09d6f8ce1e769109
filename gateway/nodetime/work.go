package nodetime

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/ledger"
)

// Work is one command or one run of a script.
type Work struct {
	// Name is the command's name or, if Script is true, the script's SHA.
	Name   string
	Script bool
	cost.Work
	// Database is the index of the database that it runs in.
	Database int
	// Keys are the keys that it names. They are used only until Admit returns.
	Keys [][]byte
	// Args, if not nil, are all of a Predictable command's words, and are used likewise.
	Args [][]byte
	// Overhead is node time that it causes outside its own call, as in compiling a script.
	Overhead time.Duration
	// Continued is true for a later step of a long job, such as KEYS. However short the steps are, together they
	// are slow.
	Continued bool
}

// item is a Work that is being admitted, or is under way.
type item struct {
	Work
	// id is a hash of the work's name, database and keys. args is a hash of all its words.
	id, args uint64
	// targets are the hashes of its first and last keys, if it may grow them.
	targets []uint64
	// mayBeBig is the number of its keys that may be big, and growth their count of added elements, as of the
	// forecast.
	mayBeBig int
	growth   uint32
	// asked is true if the node has been asked for a prediction. prediction is the answer, if there was one.
	asked      bool
	prediction *cost.Prediction
	// forecast is the latest forecast.
	forecast
}

func newItem(w Work) item {
	it := item{Work: w, id: fold(xxhash.Sum64String(w.Name)+2*uint64(w.Database), w.Keys)}
	// A command whose arguments keep it quick has a record apart from the same command without such a bound.
	if w.Most < slowTime {
		it.id++
	}
	if (w.Grows || w.Script) && len(w.Keys) > 0 {
		it.targets = []uint64{ledger.KeyHash(w.Keys[0]), ledger.KeyHash(w.Keys[len(w.Keys)-1])}
	}
	if w.Predictable {
		it.args = fold(0, w.Args)
	}
	return it
}

// fold adds words to a hash. The result is the same on every gateway.
func fold(hash uint64, words [][]byte) uint64 {
	const prime = 1099511628211
	for _, word := range words {
		hash = hash*prime + xxhash.Sum64(word)
	}
	return hash
}

// class is how work is admitted.
type class uint8

// The classes, from the least restricted to the most.
const (
	quick class = iota
	unknown
	slow
	// needsPrediction is the class of work that cannot be classed until its node has predicted it.
	needsPrediction
)

// forecast is what is expected of work.
type forecast struct {
	class class
	// expected is the time that it should take, and weight its part of the window.
	expected, weight time.Duration
	// overhead is the sum of Work.Overhead.
	overhead time.Duration
	// atLeast is the time that it is sure to take. likely is more if it has taken more before, or may have to
	// search all of a key.
	atLeast, likely time.Duration
	// unpredicted is true if it could be predicted, but is assumed to be quick without that.
	unpredicted bool
	// explained is true if its class follows from what is known of this very work. A slow run then says nothing
	// about the same command on other keys.
	explained bool
	// mayStall is true if it is to be blamed if its node falls silent.
	mayStall bool
}

// add adds the forecast of other work that runs together with f's.
func (f *forecast) add(other forecast) {
	f.class, f.expected, f.weight = max(f.class, other.class), f.expected+other.expected, f.weight+other.weight
	f.likely += max(other.likely, other.atLeast)
	f.atLeast, f.overhead = f.atLeast+other.atLeast, f.overhead+other.overhead
	if f.expected+f.overhead >= slowTime {
		f.class = max(f.class, slow)
	}
}
