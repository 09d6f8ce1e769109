package script

import (
	"strings"

	"example.com/leasehold/gateway/script/lua"
)

// path returns what an expression is sure to be in Lua's libraries, or "". It follows
// variables that are never assigned to again, as in `local rcall = redis.call`.
func (w *rewriter) path(n *lua.Node) string {
	if n.Kind != lua.Name && n.Kind != lua.Index {
		return ""
	}
	path, known := w.paths[n]
	if known {
		return path
	}
	switch {
	case n.Kind == lua.Name && n.Variable == nil:
		path = globalPath(n.Text)
	case n.Kind == lua.Name && n.Variable.Value != nil && !n.Variable.Reassigned:
		path = w.path(n.Variable.Value)
	case n.Kind == lua.Index && n.Text != "" && !strings.Contains(n.Text, "."):
		if object := w.path(n.Parts[0]); object == "_G" {
			path = globalPath(n.Text)
		} else if libraries[object] != "" && (object != "cjson" || !w.ownJSON) {
			path = object + "." + n.Text
		}
	}
	w.paths[n] = path
	return path
}

func globalPath(name string) string {
	if library := libraries[name]; library != "" {
		return library
	}
	return name
}

// check returns the definition that checks the arguments of a function, or "".
func (w *rewriter) check(path string) string {
	if check := viewChecks[path]; w.views && check != "" {
		return check
	}
	w.sharedJSON = w.sharedJSON || strings.HasPrefix(path, "cjson.")
	return checks[path]
}

// target leaves a library as it is, so that the engine refuses to change it.
func (w *rewriter) target(n *lua.Node) {
	if n.Kind == lua.Index && libraries[w.path(n.Parts[0])] != "" {
		w.parts(n.Parts[1:])
	} else {
		w.parts(n.Parts)
	}
}

// value rewrites a variable or a field that is not called on the spot.
func (w *rewriter) value(n *lua.Node) {
	path := w.path(n)
	// Each use of such a variable is rewritten as its value would be.
	followed := n.Initializes != nil && !n.Initializes.Reassigned
	switch check := w.check(path); {
	case path == "":
		w.parts(n.Parts)
	case isJSONSetting(path):
		w.ownJSON = true
	case followed:
	case libraries[path] != "":
		w.views, w.anyCommand, w.ownJSON = true, true, w.ownJSON || path == "cjson" || path == "_G"
		w.replace(n.First, n.Last, w.field("view")+"("+lua.Quote(path)+")")
	case replacements[path] != "":
		w.anyCommand = w.anyCommand || sendsCommands(path)
		w.replace(n.First, n.Last, w.field(replacements[path]))
	case check != "":
		w.before(n.First, w.field("guard")+"(")
		w.after(n.Last, ","+w.field(check)+","+lua.Quote(n.Text)+")")
	}
}

func sendsCommands(path string) bool { return path == "redis.call" || path == "redis.pcall" }

func (w *rewriter) call(n *lua.Node) {
	function, args := n.Parts[0], n.Parts[1:]
	path := w.path(function)
	switch check := w.check(path); {
	case sendsCommands(path) && len(args) > 0 && args[0].Kind == lua.String && args[0].Text != "":
		w.commands[args[0].Text] = true
		w.noteDatabase(args)
		w.replace(function.First, function.Last, w.field(replacements[path]))
		w.parts(args)
	case check == "":
		w.parts(n.Parts)
	case check == checks[path] && len(args) > 0 && len(args) == quickWith[path] && !spreads(args[len(args)-1]):
		w.parts(args)
	default:
		w.checkArguments(n, w.field(check)+"(")
	}
}

// spreads reports whether an expression can have any number of values.
func spreads(n *lua.Node) bool {
	return n.Kind == lua.Call || n.Kind == lua.Method || n.Kind == lua.Vararg
}

// method checks a call that is to the string library if its object turns out to be a string.
func (w *rewriter) method(n *lua.Node) {
	object, check := n.Parts[0], checks["string."+n.Text]
	if check == "" || len(n.Parts) == quickWith["string."+n.Text] && !spreads(n.Parts[len(n.Parts)-1]) {
		w.parts(n.Parts)
		return
	}
	again := object.Text
	if object.Kind == lua.Name && object.Variable != nil && w.path(object) == "" {
		w.node(object)
	} else {
		w.before(object.First, w.field("hold")+"(")
		w.node(object)
		w.after(object.Last, ","+nameInErrors(object)+")")
		again = w.run + ".held"
	}
	opening := w.field("method") + "(" + w.field(check) + "," + again
	if len(n.Parts) > 1 {
		opening += ","
	}
	w.checkArguments(n, opening)
}

// checkArguments passes the arguments of a call through another, which opening begins.
func (w *rewriter) checkArguments(n *lua.Node, opening string) {
	if w.Text(n.Mark+1) == "(" {
		w.after(n.Mark+1, opening)
		w.parts(n.Parts[1:])
		w.after(n.Last, ")")
		return
	}
	// A parenthesis must be on the line of the token before it, and errors name the argument's line.
	w.replace(n.Mark, n.Mark, "")
	w.before(n.Mark+1, w.Text(n.Mark)+"("+opening)
	w.parts(n.Parts[1:])
	w.after(n.Last, "))")
}
