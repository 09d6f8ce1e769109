package differential

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/leasehold/internal/snapshot"
)

// author writes Lua programs that end, and that return all that they computed or the error that they met.
type author struct {
	*rand.Rand
	// variables are in scope, and hold any value.
	variables []string
	declared  int
	// vararg says that the present function has "...".
	vararg    bool
	lineBreak string
}

func (a *author) pick(choices ...string) string { return choices[a.IntN(len(choices))] }

// gap separates two tokens anywhere but before the parenthesis of a call.
func (a *author) gap() string {
	if a.IntN(6) > 0 {
		return " "
	}
	return a.pick(a.lineBreak, "\t", " -- do end 'a .. \""+a.lineBreak, " --[[ while .. ]] ", " --[==[ ]] function("+a.lineBreak+"]==] ", " --[= do"+a.lineBreak)
}

// fill expands a template: E is any expression, S one that is most often a string, V a variable,
// L a list of expressions, B a block, and a space any gap.
func (a *author) fill(template string, depth int) string {
	var code strings.Builder
	for _, c := range template {
		switch c {
		case 'E':
			code.WriteString(a.expression(depth - 1))
		case 'S':
			code.WriteString(a.text(depth - 1))
		case 'V':
			code.WriteString(a.pick(a.variables...))
		case 'L':
			code.WriteString(a.fill(a.pick("", "E", "E , E", "S , nil , E"), depth))
		case 'B':
			code.WriteString(a.block(depth - 1))
		case ' ':
			code.WriteString(a.gap())
		default:
			code.WriteRune(c)
		}
	}
	return code.String()
}

func (a *author) text(depth int) string {
	switch roll := a.IntN(120); {
	case roll == 0:
		return a.fill(a.pick("( V )", "( object.none )", "( pass(L) )", "( { } )"), depth)
	case depth <= 0 || roll < 40:
		return a.pick(`'do'`, `"end .. \"x\""`, `'a\'--'`, `[[ while ]]`, "[=[]] repeat"+a.lineBreak+"]=]", "'a\\"+a.lineBreak+"b'", `'\\'`, `"\065\n"`,
			`''`, `'redis.call'`, "ARGV[1]", "KEYS[1]", "word", "object.name", "(12)", "(0x1F)", "(1e+2)", "(.5)")
	}
	return a.fill(a.pick("S .. S", "S..S..S", "S .. S .. S .. S .. S", "(S) : rep(2)", "word:upper()", "string . sub(S , 2 , -2)", "(S..'') : lower() : reverse()",
		"rep(S , 2)", "library.format('%s|%5s' , S , S)", "(string.gsub(S , '%a' , '%0.'))", "table.concat { S , S }", "string.upper 'a'", "word : rep '2'",
		"cjson.encode({ S })", "rcall('echo' , S)", "redis . call('ech'..'o' , S)", "show(E)", "(word:gsub('.' , function(c) return c .. S end))"), depth)
}

func (a *author) expression(depth int) string {
	switch roll := a.IntN(12); {
	case roll == 0 && a.vararg:
		return a.pick("...", "select('#', ...)", "(...)", "{...}")
	case depth <= 0 || roll < 3:
		return a.fill(a.pick("V", "V", "V", "nil", "true", "3", "2.5", "object", "object.none"), depth)
	case roll < 6:
		return a.text(depth)
	case roll == 6:
		return a.function(depth)
	}
	return a.fill(a.pick("E and E or E", "not E", "(E) == (E)", "#(S..'') + 2 * - 3 ^ 2", "1 + 2 .. 3 < S .. ''", "{ L }", "{ x = E ; [ S ] = E , }", "pass(L)", "(pass(L))",
		"select('#' , pass(L))", "object : find(L)", "object:sub { E }", "object .. S", "S .. object .. S", "word:find(S , 1 , true)", "string.match(S , '(%a)(.-)$')",
		"unpack({ 1 , E } , 1 , 2)", "word : byte(1 , -1)", "pcall(string.rep , E)", "pcall(pass , E , E)", "down(40 , E , nil)", "cmsgpack.unpack(cmsgpack.pack(S))",
		"redis.pcall('get' , S , S)", "coroutine.wrap(function() coroutine.yield(S) end)()"), depth)
}

// function returns a call of a function literal, most often under pcall.
func (a *author) function(depth int) string {
	outer, visible := a.vararg, len(a.variables)
	a.vararg = a.IntN(2) == 0
	parameters := a.declare()
	if a.vararg {
		parameters += ", ..."
	}
	body := a.fill(a.pick("B return L", "B return pass(L)", "return rcall('echo' , S)", "return (S):rep(2)", "B"), depth)
	a.vararg, a.variables = outer, a.variables[:visible]
	literal := "function(" + parameters + ") " + body + " end"
	if a.IntN(12) == 0 {
		return "(" + literal + a.fill(")(L)", depth)
	}
	return "pcall(" + literal + a.fill(" , E)", depth)
}

func (a *author) declare() string {
	a.declared++
	name := a.pick(fmt.Sprint("v", a.declared), fmt.Sprint("v", a.declared), "run", "script", "check", "__run", "struct", "load")
	a.variables = append(a.variables, name)
	return name
}

func (a *author) block(depth int) string {
	visible := len(a.variables)
	var code strings.Builder
	for range a.IntN(4) {
		code.WriteString(a.statement(depth) + a.pick(" ", ";", a.lineBreak, a.lineBreak) + a.gap())
	}
	a.variables = a.variables[:visible]
	return "do " + code.String() + " end"
}

func (a *author) statement(depth int) string {
	switch roll := a.IntN(40); {
	case roll == 0:
		return a.fill(a.pick("error(S)", "error(S , 2)", "V = V .. V", "V:rep(2)", "object.none:find('a')", "rcall('get')", "string.rep(V)", "redis.call = E"), depth)
	case roll < 8:
		value := a.expression(depth)
		return "local " + a.declare() + " = " + value
	case depth <= 0 || roll < 22:
		return a.fill(a.pick("note(L)", "note(E)", "V = E", "V , object.last = E , E", "table.insert(notes , show(E))", "V = S .. 'x' ; (note)(E)"), depth)
	}
	return a.fill(a.pick("if E then B elseif E then B else B end", "for i = 1 , 2 do B note(i) end", "for _ , v in ipairs { 1 , E } do note(v) end",
		"while true do B break end", "repeat local done = S B until done .. ''", "for w in (S..''):gmatch('%a+') do note(w) end",
		"function object.method(self) return self.name .. S end note(object:method())"), depth)
}

const preamble = `local notes, word, rep, library, rcall = {}, 'Word', string.rep, string, redis.call
local function pass(...) return ... end
local function show(v) return type(v) == 'string' and v:sub(1, 200) or type(v) == 'number' and tostring(v) or type(v) end
local function note(...) for i = 1, select('#', ...) do notes[#notes + 1] = show((select(i, ...))) end end
local function down(n, ...) if n == 0 then return ... end return down(n - 1, ...) end
local object = setmetatable({name = 'object', find = pass, sub = pass}, {__concat = function(a, b) return show(a) .. show(b) end})
local first, second = 'first', 2
`

func (a *author) program() string {
	a.lineBreak, a.variables, a.vararg = a.pick("\n", "\r\n", "\r"), []string{"first", "second"}, true
	var code strings.Builder
	for range 6 {
		code.WriteString("note(" + a.function(4) + ")" + a.lineBreak)
	}
	// A script that has no metatables is rewritten in another way.
	opening := strings.Replace(preamble, "setmetatable", a.pick("setmetatable", "pass"), 1)
	return strings.ReplaceAll(opening, "\n", a.lineBreak) + code.String() + a.block(3) + " return notes"
}

func TestGeneratedProgramsHaveTheSameResultsAsOnValkey(t *testing.T) {
	const programs = 600
	p := newPair(t, snapshot.ModeSingle)
	finished := 0
	for seed := range uint64(programs) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			source := (&author{Rand: rand.New(rand.NewPCG(seed, 0))}).program()
			if reply := p.connect(t, 2).same([]string{"EVAL", source, "1", "k", "v"})[0]; strings.HasPrefix(reply.String(), "*") {
				finished++
			}
		})
	}
	if finished < programs/2 || finished == programs {
		t.Errorf("%d of %d programs ran to their end; want most, and some errors", finished, programs)
	}
}

// The rewrite needs a variable of its own in every function.
func TestProgramsAtLuasLimitsOnVariablesHaveTheSameResults(t *testing.T) {
	names := func(count int, separator string) string {
		all := make([]string, count)
		for i := range all {
			all[i] = fmt.Sprint("v", i)
		}
		return strings.Join(all, separator)
	}
	declare := func(count int) string { return "local " + names(count, " = 1 local ") + " = 1 " }
	const work = "for i = 1, 2 do v0 = v0 .. redis.call('echo', ('a'):rep(i)) end "
	c := newPair(t, snapshot.ModeSingle).connect(t, 2)
	for _, locals := range []int{195, 196, 197, 199, 200, 201} {
		c.same([]string{"EVAL", declare(locals) + work + "return v0", "0"})
		c.same([]string{"EVAL", declare(locals) + "while #(v0 .. '') < 3 do v0 = v0 .. 'a' end return v0", "0"})
		c.same([]string{"EVAL", "return (function() " + declare(locals) + "return v0 .. v1 end)()", "0"})
	}
	for _, upvalues := range []int{58, 59, 60, 61} {
		uses := "local all = " + names(upvalues, " + ") + " "
		for _, opening := range []string{"", "local KEYS = 1 ", "local ARGV = 1 "} {
			c.same([]string{"EVAL", opening + declare(upvalues) + "return (function() " + uses + work + "return {all, v0} end)()", "0"})
			c.same([]string{"EVAL", opening + declare(upvalues) + "return (function() return (function() " + uses + work + "return v0 end)() end)()", "0"})
		}
	}
}

// A long subject has the gateway's own matcher go through a pattern before the engine does.
func TestGeneratedPatternsHaveTheSameResultsAsOnValkey(t *testing.T) {
	const source = `local s, pattern = ARGV[1], ARGV[2]
local found = {}
for match in s:gmatch(pattern) do found[#found + 1] = match end
return {{s:find(pattern)}, {s:match(pattern, -9)}, {s:gsub(pattern, '<%0>', 3)}, {s:find(pattern, 2, true)}, found}`
	a, c := &author{Rand: rand.New(rand.NewPCG(1, 0))}, newPair(t, snapshot.ModeSingle).connect(t, 2)
	for range 1500 {
		var subject, pattern strings.Builder
		for range a.IntN(24) {
			subject.WriteString(a.pick("a", "b", " ", "1", "(", ")", ",", "]", "^"))
		}
		pattern.WriteString(a.pick("", "", "^"))
		for range a.IntN(7) {
			pattern.WriteString(a.pick("a", "b", ".", ".", "%s", "%S", "%d", "[^,]", "[]a]", "%(", ",", "%b()", "%f[a]", "(.)", "(a*)", "()", "%1", "^", "$", "[", ")", "%"))
			pattern.WriteString(a.pick("", "", "*", "+", "-", "?"))
		}
		// So many optional items make the worst case long, and match nothing.
		pattern.WriteString(a.pick("", strings.Repeat("z?", 30)) + a.pick("", "$"))
		c.sent = nil
		c.same([]string{"EVAL", source, "0", subject.String(), pattern.String()})
	}
}
