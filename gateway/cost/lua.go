package cost

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

//go:embed predict.lua
var predictSource string

// Predicted returns the names of the commands for which Lua has code. A
// subcommand's is like "memory|usage".
var Predicted = sync.OnceValue(func() (names []string) {
	for _, spec := range command.Commands().All() {
		if r := bySpec()[spec.Index]; r != nil && r.visits != "" {
			names = append(names, spec.Name)
		}
	}
	return names
})

// Lua returns, on one line, a function expression that predicts some of the Predicted
// commands, and holds only the code that those need:
//
//	function(call, limit, name, a) ... return refusal, sure, most, replyBytes end
//
// call is the engine's own redis.pcall, limit is in milliseconds, name is as in
// Predicted, and a holds the command's words from 1 on, as strings or numbers.
// refusal is the text of the error if the command is predicted to pass the limit, and
// otherwise nil. The command will take at least about sure microseconds, and with
// other arguments could take most. replyBytes is about the size of its reply, where that is
// made of many elements, and otherwise 0. Nothing is returned for a name that was not asked for.
//
// It uses the standard globals, makes a few quick calls, and writes nothing. Words that
// the command itself would refuse, such as too few, may make it raise an error, so call
// it under pcall and let the command answer for them.
func Lua(names ...string) string {
	var cases strings.Builder
	byRule := make(map[*rule][]string)
	var order []*rule
	for _, name := range names {
		if spec := command.Commands().Named(name); spec != nil && slices.Contains(Predicted(), name) {
			r := bySpec()[spec.Index]
			byRule[r] = append(byRule[r], "name == '"+name+"'")
			if len(byRule[r]) == 1 {
				order = append(order, r)
			}
		}
	}
	var used []string
	for _, r := range order {
		fmt.Fprintf(&cases, "if %s then nanos, remedy, sure, most = %g, '%s', %s else", strings.Join(byRule[r], " or "), r.nanos, r.remedy, r.visits)
		used = append(used, r.visits)
	}
	if len(order) == 0 {
		return "function() end"
	}
	return "function(call, limit, name, a) local replyBytes = 0 " + functionsFor(strings.Join(used, " ")) + "local nanos, remedy, sure, most " + cases.String() + " return end " +
		"sure = (math.max(sure, 0) * nanos + replyBytes / 2) / 1e6 " +
		"return sure > limit and string.format('ERR " + tooLong + "', name:gsub('|', ' '):upper(), math.ceil(math.min(sure, 1e12)), limit, remedy) or nil, " +
		"math.min(sure * 1e3, 1e15), math.min((most * nanos + replyBytes / 2) / 1e3, 1e15), replyBytes end"
}

// function is one of the functions in predict.lua.
type function struct {
	name, source string
	// calls are the names of the functions that it calls.
	calls []string
}

// callee matches the name in a call. For a method or a field, the match includes the object, and so equals the
// name of no function.
var callee = regexp.MustCompile(`[\w.:]+\(`)

func callsIn(code string) (names []string) {
	for _, call := range callee.FindAllString(code, -1) {
		names = append(names, strings.TrimSuffix(call, "("))
	}
	return names
}

var functions = sync.OnceValue(func() (all []function) {
	for block := range strings.SplitSeq(strings.ReplaceAll(predictSource, "$LIGHT", strconv.Itoa(lightPattern)), "\n\n") {
		var source strings.Builder
		for line := range strings.Lines(block) {
			if line = strings.TrimSpace(line); !strings.HasPrefix(line, "--") {
				source.WriteString(line + " ")
			}
		}
		if rest, found := strings.CutPrefix(source.String(), "local function "); found {
			name, _, _ := strings.Cut(rest, "(")
			all = append(all, function{name, source.String(), callsIn(source.String())})
		}
	}
	return all
})

// functionsFor returns the functions that code calls, directly or through others.
func functionsFor(code string) (source string) {
	called := callsIn(code)
	for _, f := range slices.Backward(functions()) {
		if slices.Contains(called, f.name) {
			source, called = f.source+source, append(called, f.calls...)
		}
	}
	return source
}

// Prediction is what the node says of a command before it runs.
type Prediction struct {
	// Sure is about the least that the command will take, and Most about the most
	// that it could take on the same keys with other arguments.
	Sure, Most time.Duration
}

// Script returns the script that predicts a command whose Work is Predictable. It takes the
// command's words as its arguments, and ParsePrediction reads its reply.
func Script(name string) string { return scripts()[name] }

var scripts = sync.OnceValue(func() map[string]string {
	all := make(map[string]string)
	for _, name := range Predicted() {
		all[name] = "local ok, _, sure, most = pcall(" + Lua(name) + ", redis.pcall, math.huge, '" + name + "', ARGV) return ok and {sure, most} or {0, 0}"
	}
	return all
})

// ParsePrediction reports false for a reply that is not a prediction.
func ParsePrediction(reply []byte) (Prediction, bool) {
	parts := resp.Elements(reply)
	if len(parts) != 2 {
		return Prediction{}, false
	}
	sure, _ := resp.Integer(parts[0])
	most, _ := resp.Integer(parts[1])
	return Prediction{micros(float64(sure)), micros(float64(most))}, true
}

func micros(n float64) time.Duration {
	return time.Duration(min(max(n, 0), 1e15) * float64(time.Microsecond))
}
