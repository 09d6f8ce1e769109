package lua

import "fmt"

const (
	// maxDepth is Lua's own limit on nesting, and maxSuffixes bounds a chain such as a.b.c().
	maxDepth    = 200
	maxSuffixes = 500
	// The compiler goes through a list of jumps to add another, so a chain of "or", "elseif" or
	// "break" takes time by its square. maxJumpSteps of that take it about 20 ms.
	maxJumpSteps = 8_000_000
)

// parser reads tokens by recursive descent. After an error it sees only the last token, which
// ends every list, so that callers need not check for one.
type parser struct {
	*Chunk
	at  int
	err *Error

	depth, jumpSteps int
	scope            *Scope
	// declared are the variables in scope, oldest first, and visible the latest of each name.
	declared []*Variable
	visible  map[string]*Variable
}

// Parse reads source, which must be shorter than 2 GiB. It accepts some that Valkey will
// not, such as a malformed number, but never sees another structure in it than Valkey does.
func Parse(source string) (*Chunk, *Error) {
	chunk := &Chunk{Source: source, Tokens: scan(source), Globals: make(map[string]bool), Locals: make(map[string]bool)}
	p := &parser{Chunk: chunk, scope: &Scope{}, visible: make(map[string]*Variable)}
	chunk.Main = &Node{Kind: Function, Scope: p.scope, Parts: []*Node{p.block()}}
	if p.kind() != endToken {
		p.fail("a statement was expected", false)
	}
	if p.err != nil {
		return nil, p.err
	}
	return chunk, nil
}

func (p *parser) fail(reason string, tooComplex bool) {
	if p.err == nil {
		p.err = &Error{Line: Lines(p.Source[:p.Tokens[p.at].Start]), Reason: reason, TooComplex: tooComplex}
	}
	p.at = len(p.Tokens) - 1
}

func (p *parser) kind() tokenKind { return p.Tokens[p.at].kind }

// peek returns the next token if it is a keyword, an operator or punctuation.
func (p *parser) peek() string {
	if p.kind() != fixedToken {
		return ""
	}
	return p.Text(p.at)
}

func (p *parser) accept(text string) bool {
	if p.peek() != text {
		return false
	}
	p.at++
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail(fmt.Sprintf("%q was expected", text), false)
	}
}

func (p *parser) name() string {
	if p.kind() != nameToken {
		p.fail("a name was expected", false)
		return ""
	}
	p.at++
	return p.Text(p.at - 1)
}

// node returns a node that ends with the token that was read last.
func (p *parser) node(kind Kind, first int, parts ...*Node) *Node {
	return &Node{Kind: kind, First: first, Last: p.at - 1, Parts: parts}
}

func (p *parser) descend() {
	p.depth++
	if p.depth > maxDepth {
		p.fail(fmt.Sprintf("it nests more than %d levels deep", maxDepth), true)
	}
}

// addJump accounts for adding to a list that holds so many.
func (p *parser) addJump(listed int) {
	p.jumpSteps += listed
	if p.jumpSteps > maxJumpSteps {
		p.fail(`its chains of "and", "or", "elseif" or "break" are too long to compile quickly`, true)
	}
}

func (p *parser) declare(name string, value *Node) *Variable {
	v := &Variable{Value: value, name: name, owner: p.scope, hides: p.visible[name]}
	p.declared, p.visible[name], p.Locals[name] = append(p.declared, v), v, true
	return v
}

// forget ends the scope of all variables but the first so many.
func (p *parser) forget(kept int) {
	for i := len(p.declared) - 1; i >= kept; i-- {
		p.visible[p.declared[i].name] = p.declared[i].hides
	}
	p.declared = p.declared[:kept]
}

// statements leaves the variables that it declares in scope.
func (p *parser) statements() *Node {
	p.descend()
	first := p.at
	var all []*Node
	for !p.endsBlock() {
		all = append(all, p.statement())
		p.accept(";")
	}
	p.depth--
	return p.node(Block, first, all...)
}

func (p *parser) endsBlock() bool {
	switch p.peek() {
	case "end", "else", "elseif", "until":
		return true
	}
	return p.at == len(p.Tokens)-1
}

func (p *parser) block() *Node {
	defer p.forget(len(p.declared))
	return p.statements()
}

func (p *parser) statement() *Node {
	first := p.at
	switch {
	case p.accept("if"):
		return p.conditional(first)
	case p.accept("do"):
		body := p.block()
		p.expect("end")
		return p.node(Other, first, body)
	case p.accept("while"):
		return p.loop(first, []*Node{p.expression()}, nil)
	case p.accept("for"):
		names := p.names()
		if !p.accept("=") {
			p.expect("in")
		}
		return p.loop(first, p.expressions(), names)
	case p.accept("repeat"):
		defer p.forget(len(p.declared)) // the condition sees the body's variables
		body := p.loopBody()
		p.expect("until")
		loop := p.node(Loop, first, body, p.expression())
		loop.Mark = first
		return loop
	case p.accept("function"):
		return p.namedFunction(first)
	case p.accept("local"):
		return p.local(first)
	case p.accept("return"):
		if p.endsBlock() || p.peek() == ";" {
			return p.node(Return, first)
		}
		return p.node(Return, first, p.expressions()...)
	case p.accept("break"):
		p.scope.breaks++
		p.addJump(p.scope.breaks)
		return p.node(Other, first)
	}
	return p.callOrAssignment()
}

func (p *parser) conditional(first int) *Node {
	var parts []*Node
	for more := true; more; more = p.accept("elseif") {
		p.addJump(len(parts) / 2)
		parts = append(parts, p.expression())
		p.expect("then")
		parts = append(parts, p.block())
	}
	if p.accept("else") {
		parts = append(parts, p.block())
	}
	p.expect("end")
	return p.node(Other, first, parts...)
}

func (p *parser) loop(first int, head []*Node, names []string) *Node {
	defer p.forget(len(p.declared))
	for _, name := range names {
		p.declare(name, nil)
	}
	mark := p.at
	p.expect("do")
	body := p.loopBody()
	p.expect("end")
	loop := p.node(Loop, first, append(head, body)...)
	loop.Mark = mark
	return loop
}

func (p *parser) loopBody() *Node {
	outer := p.scope.breaks
	p.scope.breaks = 0
	body := p.statements()
	p.scope.breaks = outer
	return body
}

func (p *parser) names() []string {
	names := []string{p.name()}
	for p.accept(",") {
		names = append(names, p.name())
	}
	return names
}

func (p *parser) local(first int) *Node {
	if p.accept("function") {
		p.declare(p.name(), nil)
		return p.node(Other, first, p.function(first, false))
	}
	names := p.names()
	var values []*Node
	if p.accept("=") {
		values = p.expressions()
	}
	for i, name := range names {
		if i < len(values) {
			values[i].Initializes = p.declare(name, values[i])
		} else {
			p.declare(name, nil)
		}
	}
	return p.node(Other, first, values...)
}

func (p *parser) namedFunction(first int) *Node {
	target, isMethod := p.variable(), false
	for fields := 0; !isMethod && (p.peek() == "." || p.peek() == ":"); fields++ {
		p.limitSuffixes(fields)
		isMethod = p.peek() == ":"
		target = p.field(target)
	}
	return p.node(Other, first, p.target(target), p.function(first, isMethod))
}

// function reads parameters and a body.
func (p *parser) function(first int, isMethod bool) *Node {
	defer p.forget(len(p.declared))
	scope := &Scope{parent: p.scope}
	p.scope = scope
	if isMethod {
		p.declare("self", nil)
	}
	p.expect("(")
	for more := p.peek() != ")"; more; more = p.accept(",") {
		if p.accept("...") {
			p.declare("arg", nil)
			break
		}
		p.declare(p.name(), nil)
	}
	mark := p.at
	p.expect(")")
	body := p.statements()
	p.expect("end")
	p.scope = scope.parent
	function := p.node(Function, first, body)
	function.Mark, function.Scope = mark, scope
	return function
}

func (p *parser) callOrAssignment() *Node {
	head := p.suffixed()
	if head.Kind == Call || head.Kind == Method {
		return head
	}
	parts := []*Node{p.target(head)}
	for p.accept(",") {
		parts = append(parts, p.target(p.suffixed()))
	}
	p.expect("=")
	return p.node(Other, head.First, append(parts, p.expressions()...)...)
}

func (p *parser) target(n *Node) *Node {
	if n.Kind != Name && n.Kind != Index {
		p.fail("only a variable or a field can be assigned to", false)
	}
	if n.Variable != nil {
		n.Variable.Reassigned = true
	}
	return &Node{Kind: Target, First: n.First, Last: n.Last, Parts: []*Node{n}}
}
