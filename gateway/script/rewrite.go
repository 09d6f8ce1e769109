package script

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"example.com/leasehold/gateway/script/lua"
)

// The fuel for one turn of a loop or one call of a function, in rough nanoseconds: some for
// itself, some for each of its tokens, and more if it copies its arguments, of which there can be thousands.
const (
	fuelPerTurn   = 40
	fuelPerToken  = 4
	fuelForVararg = 1000
)

const maxCommandName = 32

// needs is what rewritten code needs at run time.
type needs struct {
	// fields are the definitions that it reaches through the run's table.
	fields map[string]bool
	// commands are the names that it gives redis.call as constants, and anyCommand says that it may give others.
	commands   map[string]bool
	anyCommand bool
	// indexes are the constants that it gives to SELECT and MOVE, and anyIndex says that it gives them something else.
	indexes  []int
	anyIndex bool
	// literals are all its short strings.
	literals map[string]bool
	// sharedJSON says that it uses the cjson that all tenants share, and ownJSON that it must have its own.
	sharedJSON, ownJSON bool
	// views says that it uses a library as a value.
	views bool
	// crowded says that a function has no upvalue to spare for the run's table.
	crowded bool
}

// rewriter copies a script's code, and adds what stops it at its limits. It never adds or
// removes a line break. All that it adds is reached through one table, the run's.
type rewriter struct {
	*lua.Chunk
	needs
	// local is the name of the run's table, and run the way to it from the present function.
	local, run string
	// carrier is a global table through which crowded functions reach it, if any is in sight.
	carrier string
	paths   map[*lua.Node]string

	out strings.Builder
	// copied is how much of the source has been dealt with.
	copied int32
}

func rewrite(chunk *lua.Chunk) *rewriter {
	// A view changes how code before it must be rewritten, so the code may be gone through again.
	var known needs
	for {
		w := &rewriter{Chunk: chunk, local: "__run", paths: make(map[*lua.Node]string)}
		w.needs = needs{fields: make(map[string]bool), commands: make(map[string]bool), literals: make(map[string]bool)}
		w.ownJSON, w.views = known.ownJSON, known.views
		for n := 0; chunk.Locals[w.local] || chunk.Globals[w.local]; n++ {
			w.local = "__run" + strconv.Itoa(n)
		}
		for _, name := range []string{"ARGV", "KEYS"} {
			if !chunk.Locals[name] {
				w.carrier = name
			}
		}
		w.run = w.local
		w.parts(chunk.Main.Parts)
		w.copyTo(int32(len(chunk.Source)))
		if w.ownJSON == known.ownJSON && w.views == known.views {
			return w
		}
		known = w.needs
	}
}

func (w *rewriter) copyTo(offset int32) {
	if offset > w.copied {
		w.out.WriteString(w.Source[w.copied:offset])
		w.copied = offset
	}
}

// before and after add text beside a token, with a space where the two could run together.
func (w *rewriter) before(token int, text string) {
	w.copyTo(w.Tokens[token].Start)
	w.out.WriteString(" " + text)
}

func (w *rewriter) after(token int, text string) {
	w.copyTo(w.Tokens[token].End)
	w.out.WriteString(text + " ")
}

// replace puts text in place of some tokens, none of which spans lines.
func (w *rewriter) replace(first, last int, text string) {
	for token := first; token <= last; token++ {
		w.copyTo(w.Tokens[token].Start)
		w.copied = w.Tokens[token].End
	}
	w.out.WriteString(" " + text + " ")
}

// field returns the expression for a definition of the runtime.
func (w *rewriter) field(name string) string {
	w.fields[name] = true
	return w.run + "." + name
}

func (w *rewriter) parts(parts []*lua.Node) {
	for _, part := range parts {
		w.node(part)
	}
}

func (w *rewriter) node(n *lua.Node) {
	switch n.Kind {
	case lua.Block:
		for i, statement := range n.Parts {
			// The statement before may now end with a parenthesis, which would make this one a call.
			if i > 0 && w.Text(statement.First) == "(" && w.Text(statement.First-1) != ";" {
				w.after(statement.First-1, ";")
			}
			w.node(statement)
		}
	case lua.Loop:
		for _, part := range n.Parts {
			if part.Kind == lua.Block {
				w.checkpoint(n, 0)
			}
			w.node(part)
		}
	case lua.Function:
		w.function(n)
	case lua.Return:
		w.result(n)
	case lua.Concat:
		w.concat(n)
	case lua.Target:
		w.target(n.Parts[0])
	case lua.Name, lua.Index:
		w.value(n)
	case lua.Call:
		w.call(n)
	case lua.String:
		if len(n.Text) <= maxCommandName {
			w.literals[n.Text] = true
		}
	case lua.Method:
		w.method(n)
	default:
		w.parts(n.Parts)
	}
}

// checkpoint begins the body of a loop or a function. Code can run for long only by passing one again and again.
func (w *rewriter) checkpoint(n *lua.Node, extra int) {
	fuel := fuelPerTurn + fuelPerToken*(n.Last-n.First) + extra
	w.after(n.Mark, fmt.Sprintf(" %[1]s.fuel=%[1]s.fuel-%[2]d if %[1]s.fuel<0 then %[3]s()end", w.run, fuel, w.field("check")))
}

func (w *rewriter) function(n *lua.Node) {
	outer, extra := w.run, 0
	if n.Scope.Upvalues() == lua.MaxUpvalues {
		w.run, w.crowded = w.carrier+"."+w.local, true
	}
	if n.Scope.UsesVararg {
		extra = fuelForVararg
	}
	w.checkpoint(n, extra)
	w.parts(n.Parts)
	w.run = outer
}

// result keeps a call of the runtime's from being a tail call. Its errors need the caller's
// line, which Lua keeps only when it calls the engine.
func (w *rewriter) result(n *lua.Node) {
	if len(n.Parts) != 1 || n.Parts[0].Kind != lua.Call {
		w.parts(n.Parts)
		return
	}
	switch function := n.Parts[0].Parts[0]; {
	case replacements[w.path(function)] != "":
		w.after(n.First, "(")
	case function.Kind == lua.Index && w.path(function) == "" && libraries[w.path(function.Parts[0])] != "":
		w.after(n.First, " "+w.field("pass")+"(")
	default:
		w.parts(n.Parts)
		return
	}
	w.parts(n.Parts)
	w.after(n.Last, ")")
}

func (w *rewriter) concat(n *lua.Node) {
	count, variables := len(n.Parts), 0
	for _, operand := range n.Parts {
		if operand.Kind != lua.String && operand.Kind != lua.Number {
			variables++
		}
	}
	// With a metatable, the result of a join can be anything.
	if variables <= 1 && !w.Globals["setmetatable"] && !w.Globals["_G"] {
		w.before(n.First, "("+w.field("joined")+"(")
		w.parts(n.Parts)
		w.after(n.Last, "))")
		return
	}
	if count <= 3 {
		w.before(n.First, "("+w.field("join")+"(")
	} else {
		w.before(n.First, fmt.Sprintf("(%s(%d,", w.field("joinMany"), count))
	}
	names := make([]string, count)
	for i, operand := range n.Parts {
		if i > 0 {
			w.replace(operand.First-1, operand.First-1, ",")
		}
		w.node(operand)
		names[i] = nameInErrors(operand)
	}
	if count == 2 {
		w.after(n.Last, ",''")
	}
	w.after(n.Last, ")or "+w.field("rejoin")+"("+strings.Join(names, ",")+"))")
}

// nameInErrors returns an expression for what Lua's errors call a value, which is nil if they give it no name.
func nameInErrors(n *lua.Node) string {
	var kind string
	switch {
	case n.Kind == lua.Parens:
		return nameInErrors(n.Parts[0])
	case n.Kind == lua.Index:
		kind = "field"
	case n.Kind != lua.Name:
		return "nil"
	case n.Variable == nil:
		kind = "global"
	case n.Upvalue:
		kind = "upvalue"
	default:
		kind = "local"
	}
	return lua.Quote(kind + " '" + cmp.Or(n.Text, "?") + "'")
}
