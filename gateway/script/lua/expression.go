package lua

import (
	"fmt"
	"strings"
)

// How tightly operators bind. Those of one level make one flat node, since nothing
// here depends on how they associate.
const (
	notAnOperator = iota
	logical
	comparison
	concatenation
	arithmetic
)

func levelOf(operator string) int {
	switch operator {
	case "or", "and":
		return logical
	case "<", ">", "<=", ">=", "==", "~=":
		return comparison
	case "..":
		return concatenation
	case "+", "-", "*", "/", "%", "^":
		return arithmetic
	}
	return notAnOperator
}

func (p *parser) expressions() []*Node {
	all := []*Node{p.expression()}
	for p.accept(",") {
		all = append(all, p.expression())
	}
	return all
}

func (p *parser) expression() *Node {
	p.descend()
	n := p.operation(logical)
	p.depth--
	return n
}

// operation reads operators of a level and above.
func (p *parser) operation(level int) *Node {
	if level > arithmetic {
		return p.unary()
	}
	head := p.operation(level + 1)
	if levelOf(p.peek()) != level {
		return head
	}
	operands, jumps := []*Node{head}, head.jumps
	for levelOf(p.peek()) == level {
		p.at++
		operand := p.operation(level + 1)
		operands = append(operands, operand)
		if level == logical {
			jumps += 1 + operand.jumps
			p.addJump(jumps)
		}
	}
	n := p.node(Other, head.First, operands...)
	switch level {
	case logical:
		n.jumps = jumps
	case concatenation:
		n.Kind = Concat
	}
	return n
}

func (p *parser) unary() *Node {
	first := p.at
	if !p.accept("not") && !p.accept("-") && !p.accept("#") {
		return p.simple()
	}
	p.descend()
	operand := p.unary()
	p.depth--
	p.addJump(operand.jumps)
	n := p.node(Other, first, operand)
	n.jumps = operand.jumps
	return n
}

func (p *parser) simple() *Node {
	first := p.at
	switch {
	case p.kind() == numberToken:
		p.at++
		return p.node(Number, first)
	case p.kind() == stringToken:
		p.at++
		literal := p.node(String, first)
		if text := p.Text(first); text[0] != '[' && !strings.Contains(text, `\`) {
			literal.Text = text[1 : len(text)-1]
		}
		return literal
	case p.accept("nil"), p.accept("true"), p.accept("false"):
		return p.node(Other, first)
	case p.accept("..."):
		p.scope.UsesVararg = true
		return p.node(Vararg, first)
	case p.accept("function"):
		return p.function(first, false)
	case p.accept("{"):
		return p.table(first)
	}
	return p.suffixed()
}

func (p *parser) table(first int) *Node {
	var parts []*Node
	for more := true; more && p.peek() != "}"; more = p.accept(",") || p.accept(";") {
		if p.accept("[") {
			parts = append(parts, p.expression())
			p.expect("]")
			p.expect("=")
		} else if p.kind() == nameToken && p.Text(p.at+1) == "=" {
			p.at += 2
		}
		parts = append(parts, p.expression())
	}
	p.expect("}")
	return p.node(Other, first, parts...)
}

func (p *parser) variable() *Node {
	name := p.name()
	n := p.node(Name, p.at-1)
	n.Text, n.Variable = name, p.visible[name]
	if n.Variable == nil {
		p.Globals[name] = true
		return n
	}
	n.Upvalue = n.Variable.owner != p.scope
	for scope := p.scope; scope != n.Variable.owner && !scope.upvalues[n.Variable]; scope = scope.parent {
		if scope.upvalues == nil {
			scope.upvalues = make(map[*Variable]bool)
		}
		scope.upvalues[n.Variable] = true
		if len(scope.upvalues) > MaxUpvalues {
			p.fail("a function has too many upvalues", false)
		}
	}
	return n
}

// suffixed reads a name or an expression in parentheses, and the indexes and calls that follow.
func (p *parser) suffixed() *Node {
	var n *Node
	if first := p.at; p.accept("(") {
		inner := p.expression()
		p.expect(")")
		n = p.node(Parens, first, inner)
		n.jumps = inner.jumps
	} else {
		n = p.variable()
	}
	for count := 0; ; count++ {
		p.limitSuffixes(count)
		switch next := p.peek(); {
		case next == ".":
			n = p.field(n)
		case p.accept("["):
			key := p.expression()
			p.expect("]")
			n = p.node(Index, n.First, n, key)
			if key.Kind == String {
				n.Text = key.Text
			}
		case p.accept(":"):
			name := p.name()
			n = p.call(Method, n)
			n.Text = name
		case next == "(" || next == "{" || p.kind() == stringToken:
			n = p.call(Call, n)
		default:
			return n
		}
	}
}

func (p *parser) limitSuffixes(count int) {
	if count > maxSuffixes {
		p.fail(fmt.Sprintf("it chains more than %d fields and calls", maxSuffixes), true)
	}
}

// field reads a dot or a colon, and a name.
func (p *parser) field(object *Node) *Node {
	if !p.accept(".") {
		p.expect(":")
	}
	name := p.name()
	n := p.node(Index, object.First, object)
	n.Text = name
	return n
}

func (p *parser) call(kind Kind, head *Node) *Node {
	mark, parts := p.at-1, []*Node{head}
	if p.peek() == "{" || p.kind() == stringToken {
		p.descend()
		parts = append(parts, p.simple())
		p.depth--
	} else if p.expect("("); !p.accept(")") {
		parts = append(parts, p.expressions()...)
		p.expect(")")
	}
	n := p.node(kind, head.First, parts...)
	n.Mark = mark
	return n
}
