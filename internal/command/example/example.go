// Package example makes well-formed requests for every served command, for tests.
package example

import (
	"crypto/sha1"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"example.com/leasehold/internal/command"
)

//go:embed forms.txt
var formsText string

var forms = sync.OnceValue(func() map[string][]string {
	all := make(map[string][]string)
	for line := range strings.Lines(formsText) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			all[words[0]] = words[1:]
		}
	}
	for _, own := range command.OwnCommands() {
		all[own.Name] = strings.Fields(own.Example)
	}
	return all
})

// Has reports whether there is a form for the command with this name in the table.
func Has(name string) bool {
	_, ok := forms()[name]
	return ok
}

// Maker makes requests.
type Maker struct {
	// Rand makes every choice. Where it is nil, requests are the shortest, and
	// succeed on the keys of Seed.
	Rand *rand.Rand
	// Prefixes holds what a key may begin with, such as a hash tag.
	Prefixes []string
	// User and Secret sign in.
	User, Secret string
}

// Request returns a request for a command that Has a form.
func (m Maker) Request(name string) []string {
	words := strings.Split(strings.ToUpper(name), "|")
	for _, argument := range forms()[name] {
		argument, optional := strings.CutPrefix(argument, "?")
		if optional && m.pick("omit", "keep") == "omit" {
			continue
		}
		for word := range strings.SplitSeq(m.pick(strings.Split(argument, "|")...), ",") {
			words = append(words, m.expand(word)...)
		}
	}
	return words
}

func (m Maker) pick(choices ...string) string {
	if m.Rand == nil {
		return choices[0]
	}
	return choices[m.Rand.IntN(len(choices))]
}

func (m Maker) expand(word string) []string {
	switch name := word[1:]; {
	case name == "":
	case word == "%fields":
		return strings.Fields(m.pick("FIELDS 1 a", "FIELDS 2 b c", "FIELDS 2 n missing"))
	case word[0] == '%':
		word = m.value(name)
	case word[0] == '@':
		word = m.pick(m.Prefixes...) + name
	case word[0] == '$':
		if name == "any" || m.Rand != nil && m.Rand.IntN(8) == 0 {
			name = m.pick("string", "number", "hash", "list", "set", "zset", "geo", "hll", "stream")
		}
		word = m.pick(m.Prefixes...) + name + m.pick("a", "a", "b")
	}
	return []string{word}
}

func (m Maker) value(name string) string {
	switch name {
	case "user":
		return m.User
	case "secret":
		return m.Secret
	case "word":
		return m.pick("a", "b", "c", "a", "b", "c", "7", "", "two words", "\r\n\x00\xff")
	case "script":
		return m.pick(scripts()...)
	case "sha":
		return fmt.Sprintf(m.pick("%x", "%X"), sha1.Sum([]byte(m.pick(scripts()...))))
	case "dump":
		return "\x00\x05helloP\x00\xacX\x16\xe7\xfbfG\xfe"
	}
	return m.pick(strings.Fields(map[string]string{
		"int":      "1 0 -1 2 -2 5",
		"count":    "1 0 2 10",
		"float":    "1.5 -2 0 3e2 inf",
		"seconds":  "100000 200000",
		"millis":   "100000000 200000000",
		"at":       "9000000000 9100000000 1",
		"atmillis": "9000000000000 9100000000000 1",
		"wait":     "0.001",
		"side":     "LEFT RIGHT",
		"score":    "-inf +inf 1 (2",
		"lex":      "- + [a (c",
		"glob":     `* *a ? *l[a-j]st* [^a] \a`,
		"group":    "readers readers readers new",
		"id":       "1-1 1-2 0 5-1",
	}[name])...)
}

// scripts take a key and a value. Seed loads the first.
func scripts() []string {
	return []string{
		"return {redis.call('get', KEYS[1]), ARGV[1]}",
		"return redis.call('append', KEYS[1], ARGV[1])",
		"#!lua flags=no-writes\nreturn redis.pcall('strlen', KEYS[1])",
		"return does not compile",
	}
}

// Seed returns requests that load a script and fill a key of every kind.
func Seed(prefix string) [][]string {
	requests := [][]string{{"SCRIPT", "LOAD", scripts()[0]}}
	for line := range strings.Lines(`MSET @stringa a @stringb abc @numbera 10
		HSET @hasha a b b c n 1
		RPUSH @lista a b c a
		SADD @seta a b c
		SADD @setb b 7
		ZADD @zseta 1 a 2 b 3 c
		GEOADD @geoa 13.36 38.11 a 15.08 37.5 b
		PFADD @hlla a b
		XADD @streama 1-1 a b
		XADD @streama 1-2 b c
		XGROUP CREATE @streama readers 0
		XREADGROUP GROUP readers a COUNT 1 STREAMS @streama >`) {
		requests = append(requests, strings.Fields(strings.ReplaceAll(line, "@", prefix)))
	}
	return requests
}

// Spoil returns a request with one mistake among the words from the given index
// on. No mistake makes a short expiry or a long wait.
func Spoil(r *rand.Rand, request []string, from int) []string {
	junk := []string{"", "x", "-1", "+1x", "99999999999999999999", "-9223372036854775808", "x\r\n\x00y"}
	word, at := junk[r.IntN(len(junk))], from+r.IntN(len(request)-from+1)
	request = slices.Clone(request)
	switch kind := r.IntN(4); {
	case at == len(request):
		return append(request, word)
	case kind == 0:
		return request[:at]
	case kind == 1:
		return slices.Delete(request, at, at+1)
	}
	request[at] = word
	return request
}
