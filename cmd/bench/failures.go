package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"example.com/leasehold/gateway/resp"
)

// errorCode finds the first word of an error reply, also of one to a sign-in.
var errorCode = regexp.MustCompile(`^(AUTH: )?[A-Z]+\b`)

// failures counts errors by kind, for a load that goes on after them. It is safe for concurrent use.
type failures struct {
	mu    sync.Mutex
	kinds map[string]failure
}

type failure struct {
	count int
	first string
}

func (f *failures) add(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kinds == nil {
		f.kinds = map[string]failure{}
	}
	kind := cmp.Or(errorCode.FindString(text), "connection")
	f.kinds[kind] = failure{count: f.kinds[kind].count + 1, first: cmp.Or(f.kinds[kind].first, text)}
}

// see counts a reply if it is an error.
func (f *failures) see(reply []byte) {
	if resp.IsError(reply) {
		f.add(string(resp.Text(reply)))
	}
}

func (f *failures) total() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, kind := range f.kinds {
		n += kind.count
	}
	return n
}

// print shows the first error of each kind.
func (f *failures) print() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(f.kinds)) {
		fmt.Printf("%8d like: %s\n", f.kinds[kind].count, f.kinds[kind].first)
	}
}
