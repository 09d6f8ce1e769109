package lua

// Chunk is source that has been read.
type Chunk struct {
	Source string
	Tokens []Token
	// Main is the Function that the whole source is the body of.
	Main *Node
	// Globals are the names that it uses without declaring them, and Locals all that it declares.
	Globals, Locals map[string]bool
}

// Text returns the source of a token.
func (c *Chunk) Text(token int) string { return c.Source[c.Tokens[token].Start:c.Tokens[token].End] }

// Kind says what a Node is, and what its Parts are.
type Kind uint8

// The kinds of node. Those that a rewrite need not tell apart are Other.
const (
	// Other is any other expression or statement, and has the nodes within it.
	Other Kind = iota
	// Block has statements.
	Block
	// Loop has any expressions and its Block, in the order of the source. Mark is its "do" or "repeat".
	Loop
	// Function has its Block. Mark is the parenthesis after its parameters.
	Function
	// Target has a Name or an Index that is assigned to.
	Target
	// Return has what is returned.
	Return
	// Name is a variable.
	Name
	// String is a literal, and Number too.
	String
	Number
	// Vararg is "...".
	Vararg
	// Parens has one expression.
	Parens
	// Index has the object, and the key if that is in brackets.
	Index
	// Call has the function and its arguments. Mark is the token before the arguments.
	Call
	// Method is like Call, with the object in place of the function.
	Method
	// Concat has all the operands of a chain of "..".
	Concat
)

// Node is a part of the source.
type Node struct {
	Kind Kind
	// Upvalue says that a Name is a local variable of an enclosing function.
	Upvalue bool
	// First, Last and Mark are indexes of tokens.
	First, Last, Mark int
	Parts             []*Node
	// Text is the name in a Name, a Method or an Index, or the value of a String. It is
	// empty for a key that is not a constant, and for a string in long brackets or with escapes.
	Text string
	// Variable is what a Name refers to, and is nil for a global.
	Variable *Variable
	// Initializes is the variable, if any, whose Value the node is.
	Initializes *Variable
	// Scope is set for a Function.
	Scope *Scope

	// jumps counts the operands of "and" and "or" that the compiler keeps in one list.
	jumps int
}

// Variable is a local variable.
type Variable struct {
	// Value is what its declaration gives it, or nil if that is not one expression of its own.
	Value *Node
	// Reassigned says that something other than its declaration may set it.
	Reassigned bool

	name  string
	owner *Scope
	// hides is the variable of the same name that was visible before it.
	hides *Variable
}

// Scope is what a function's variables amount to.
type Scope struct {
	// UsesVararg says that its own body has "...".
	UsesVararg bool

	parent   *Scope
	upvalues map[*Variable]bool
	// breaks counts those of the innermost loop so far.
	breaks int
}

// MaxUpvalues is the most variables of enclosing functions that a function can use.
const MaxUpvalues = 60

// Upvalues returns how many variables of enclosing functions it uses, itself or in functions within it.
func (s *Scope) Upvalues() int { return len(s.upvalues) }
