package command

// Facts is what the engine's COMMAND reply says about one command.
type Facts struct {
	// Name is in lower case, as "get" or, for a subcommand, "client|id".
	Name string
	// Arity counts the name too. A negative one is a minimum.
	Arity int
	// Flags, Categories and Tips are lists separated by spaces.
	Flags, Categories, Tips string
	FirstKey, LastKey, Step int
	KeySpecs                []KeySpec
}

// KeySpec locates one group of a command's keys.
type KeySpec struct {
	Notes, Flags string
	// The search begins at Index or, with a Keyword, after the first
	// occurrence of it from Index on. An Index of 0 means that the engine
	// cannot say.
	Index   int
	Keyword string
	// Counted says that the search begins at the number of keys, and that the
	// keys follow it.
	Counted bool
	// Otherwise Last is the last key's distance from the first, or from the end
	// of the arguments when negative, and a Limit of n leaves only the first nth
	// of them.
	Last, Limit int
	Step        int
}

// Handling is how the gateway serves a command.
type Handling uint8

// The ways to handle a command.
const (
	// Refused commands get an error with the reason.
	Refused Handling = iota
	// Forwarded commands go as they are to the node that holds their keys, or
	// to any of the tenant's nodes when they have none.
	Forwarded
	// Split commands are forwarded in one part for each hash tag.
	Split
	// Blocking commands are forwarded on a connection of their own.
	Blocking
	// Handled commands are answered or rewritten by the gateway.
	Handled
	// Container commands exist only to hold subcommands.
	Container
)

// Merge is how the replies to the parts of a split command become one.
type Merge uint8

// The ways to merge replies.
const (
	// MergeValues puts the parts' elements back in the order of the keys.
	MergeValues Merge = iota + 1
	// MergeSum adds up integers.
	MergeSum
	// MergeOK answers OK when every part did.
	MergeOK
)

// Spec describes one command or subcommand. It is read-only.
type Spec struct {
	Facts
	rule
	traits

	// Index numbers the specs of a Table from 0.
	Index int
	// Own says that the command is the gateway's, and unknown to the engine.
	Own bool
	// IsSubcommand says that Name has the form "parent|name".
	IsSubcommand bool
	// Writes says that the command changes keys, and Reads that it only reads
	// them. A script that may write is neither.
	Writes, Reads bool
	// Grows says that the engine refuses the command when it is out of memory.
	Grows bool
	// NoTransaction forbids the command inside MULTI, and NoSignIn allows it
	// before AUTH.
	NoTransaction, NoSignIn bool
	Subcommands             []*Spec
}

// Accepts reports whether a request of n words, the name included, has the
// right number for the command.
func (s *Spec) Accepts(n int) bool {
	return n == s.Arity || s.Arity < 0 && n >= -s.Arity
}

// Offered reports whether tenants can run the command, or any subcommand.
func (s *Spec) Offered() bool {
	for _, sub := range s.Subcommands {
		if sub.Offered() {
			return true
		}
	}
	return s.Handling != Refused && s.Handling != Container
}
