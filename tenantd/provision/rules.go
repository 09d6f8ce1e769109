package provision

import (
	"slices"
	"strconv"
	"strings"
	"unique"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

// rules describes an ACL user in a canonical form. Two values are equal if they allow the same, however a
// version of Valkey words and orders its rules, so an upgrade of the nodes causes no rewrite.
type rules struct {
	// scope is the state, password hash, keys, channels and database.
	scope string
	// commands is interned, because it is long and the same for many users.
	commands unique.Handle[string]
}

const denyAll = "-@all"

func newRules(user snapshot.User, commands unique.Handle[string], scope ...string) rules {
	// Valkey too keeps a password as its SHA-256.
	return rules{canonicalScope(append([]string{"on", "#" + snapshot.HashSecret(user.Password)}, scope...)), commands}
}

// canonicalScope sorts the words, and leaves out those that are true of any user after "reset". It keeps a
// word that it does not know, so that a new kind of permission counts as a difference.
func canonicalScope(words []string) string {
	var kept []string
	for _, word := range words {
		switch word {
		case "off", "resetkeys", "resetchannels", "alldbs", "sanitize-payload":
		case "allkeys":
			kept = append(kept, "~*")
		case "allchannels":
			kept = append(kept, "&*")
		default:
			kept = append(kept, strings.TrimPrefix(word, "%RW"))
		}
	}
	slices.Sort(kept)
	return strings.Join(slices.Compact(kept), " ")
}

// arguments returns what follows the name in ACL SETUSER.
func (r rules) arguments() []string {
	return strings.Fields("reset resetchannels " + r.scope + " " + r.commands.Value())
}

// argumentsFor is arguments for an external node, which knows only the given commands and may not know
// database rules. It leaves out SCRIPT KILL, since the node's other clients' scripts are not Leasehold's to
// kill.
func (r rules) argumentsFor(commands map[string]bool) []string {
	return slices.DeleteFunc(r.arguments(), func(word string) bool {
		name, grants := strings.CutPrefix(word, "+")
		return strings.HasPrefix(word, "db=") || word == "~"+snapshot.LedgerKeys+"*" ||
			grants && name[0] != '@' && (!commands[name] || name == "script|kill")
	})
}

// word returns the rest of the first word of the scope that has a prefix.
func (r rules) word(prefix string) (rest string, found bool) {
	for word := range strings.FieldsSeq(r.scope) {
		if rest, found := strings.CutPrefix(word, prefix); found {
			return rest, true
		}
	}
	return "", false
}

// databaseRule returns the rule that confines a user to some databases. The numbers must be sorted, as a node
// lists them.
func databaseRule(numbers ...int) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.Itoa(number)
	}
	return "db=" + strings.Join(words, ",")
}

// databases returns the databases to which the user is confined, or nil if it has no such rule.
func (r rules) databases() (numbers []int) {
	list, _ := r.word("db=")
	for digits := range strings.SplitSeq(list, ",") {
		if number, err := strconv.Atoi(digits); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// fenced reports whether a tenant's user has lost its access to keys.
func (r rules) fenced() bool { return !slices.Contains(strings.Fields(r.scope), "~*") }

// parseUsers reads the answer to ACL LIST, which from Valkey 9.2 on lists roles as well.
func parseUsers(lines []string) map[string]rules {
	users := make(map[string]rules, len(lines))
	canonical := map[string]unique.Handle[string]{} // thousands of users have one of a few lists
	for _, line := range lines {
		line, isUser := strings.CutPrefix(line, "user ")
		if !isUser {
			continue
		}
		name, line, _ := strings.Cut(line, " ")
		// Selectors come last. Leasehold writes none, so any selector is a difference, and need not be
		// parsed.
		line, selectors, hasSelectors := strings.Cut(line, " (")
		var scope, commands []string
		for word := range strings.FieldsSeq(line) {
			switch {
			case word[0] == '+' || word[0] == '-':
				commands = append(commands, word)
			case word == "allcommands":
				commands = append(commands, "+@all")
			case word == "nocommands":
				commands = append(commands, denyAll)
			default:
				scope = append(scope, word)
			}
		}
		if hasSelectors {
			scope = append(scope, "("+strings.ReplaceAll(selectors, " ", ","))
		}
		listed := strings.Join(commands, " ")
		if _, known := canonical[listed]; !known {
			canonical[listed] = commandRules(commands)
		}
		users[strings.Clone(name)] = rules{canonicalScope(scope), canonical[listed]}
	}
	return users
}

// commandRules returns the canonical form of command rules, as applied in order to a user that has none. A
// rule is left out if a later one overrides it, or if it denies what nothing has granted. Adjacent rules of
// the same sign are sorted, since their order does not matter.
func commandRules(grants []string) unique.Handle[string] {
	var kept []string
	for _, grant := range grants {
		grant = strings.ToLower(grant)
		subject := grant[1:]
		parent, _, _ := strings.Cut(subject, "|")
		kept = slices.DeleteFunc(kept, func(earlier string) bool {
			return subject == "@all" || earlier[1:] == subject || strings.HasPrefix(earlier[1:], subject+"|")
		})
		mayOverlap := func(earlier string) bool {
			return earlier[0] == '+' && (earlier[1] == '@' || subject[0] == '@' || earlier[1:] == parent)
		}
		if grant[0] == '+' || slices.ContainsFunc(kept, mayOverlap) {
			kept = append(kept, grant)
		}
	}
	for start, end := 0, 1; end <= len(kept); end++ {
		if end == len(kept) || kept[end][0] != kept[start][0] {
			slices.Sort(kept[start:end])
			start = end
		}
	}
	return unique.Make(strings.Join(append([]string{denyAll}, kept...), " "))
}

func workerRules(worker snapshot.User) rules {
	return newRules(worker, commandRules([]string{
		"+ping", "+time", "+select", "+scan", "+unlink", "+acl|setuser", "+acl|deluser", "+acl|save",
		"+cluster|failover", "+cluster|cancelslotmigrations", "+flushdb", "+function|load", "+config|set", "+multi", "+exec",
	}), "~*")
}

func moverRules(mover snapshot.User) rules {
	return newRules(mover, commandRules([]string{
		"+@read", "+@write", "+eval", "+evalsha", "+ping", "+time", "+select", "+psubscribe", "+punsubscribe", "+publish", "+client|no-touch", "+client|tracking",
	}), "~*", "&*")
}

// fencedCommands are those that a gateway sends when it opens a connection. A fenced user keeps them, so that
// the handshake succeeds. The gateway then learns of the fence from the tenant's command, which it can hold.
func fencedCommands() []string { return []string{"+select", "+readonly", "+client|tracking"} }

// FenceRules returns the arguments of ACL SETUSER, after the name, that fence a tenant's user.
func FenceRules() []string {
	return append([]string{"resetkeys", "resetchannels", denyAll}, fencedCommands()...)
}

// roleCommands holds the commands of each role, with and without scripts.
type roleCommands map[roleKey]unique.Handle[string]

type roleKey struct {
	role    command.Role
	scripts bool
}

func newRoleCommands() roleCommands {
	book := roleCommands{}
	for _, role := range []command.Role{command.ReadWrite, command.ReadOnly, command.Housekeeping, command.Gateway} {
		for _, scripts := range []bool{false, true} {
			book[roleKey{role, scripts}] = commandRules(command.Grants(role, scripts))
		}
	}
	return book
}
