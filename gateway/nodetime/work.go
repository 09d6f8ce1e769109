package nodetime

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/ledger"
)

// Work is one command or one run of a script.
type Work struct {
	// Name is the command's, or with Script the script's SHA.
	Name   string
	Script bool
	cost.Work
	// Database is the index of the one that it runs in.
	Database int
	// Keys are those that it names. They are used only until Admit returns.
	Keys [][]byte
	// Args, if not nil, are all of a Predictable command's words, and are used likewise.
	Args [][]byte
	// Besides is node time that it causes outside its own call, as in compiling a script.
	Besides time.Duration
	// Continued says that it is a later step of a long job. However short the steps
	// are, together they are slow.
	Continued bool
}

// item is a Work that is being admitted, or is under way.
type item struct {
	Work
	// like identifies the work's name and keys, and args its words.
	like, args uint64
	// targets are the hashes of its first and last keys, if it may grow them.
	targets []uint64
	// mayBeBig counts its keys that may be, and growth is their count of added elements, as of the forecast.
	mayBeBig int
	growth   uint32
	// asked says that the node has been asked for a prediction, and prediction is its answer if it gave one.
	asked      bool
	prediction *cost.Prediction
	// forecast is the latest.
	forecast
}

func newItem(w Work) item {
	it := item{Work: w, like: fold(xxhash.Sum64String(w.Name)+2*uint64(w.Database), w.Keys)}
	// A command whose arguments keep it quick has a record apart from the same command without such a bound.
	if w.Most < slowTime {
		it.like++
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
	// unsized work has no class until its node has predicted it.
	unsized
)

// forecast is what is expected of work.
type forecast struct {
	class class
	// expected is the time that it should take, and weight its part of the window.
	expected, weight time.Duration
	// besides adds up Work.Besides.
	besides time.Duration
	// sure is the least that it will take. likely is more where it has taken more before,
	// or may have to search all of a key.
	sure, likely time.Duration
	// trusted says that it goes unpredicted.
	trusted bool
	// explained says that what is known of this very work is the reason for its class.
	explained bool
	// suspect says that it is to blame if its node falls silent.
	suspect bool
}

// add has f stand also for other work that runs together with its own.
func (f *forecast) add(other forecast) {
	f.class, f.expected, f.weight = max(f.class, other.class), f.expected+other.expected, f.weight+other.weight
	f.likely += max(other.likely, other.sure)
	if f.sure, f.besides = f.sure+other.sure, f.besides+other.besides; f.expected+f.besides >= slowTime {
		f.class = max(f.class, slow)
	}
}
