package script

import (
	"maps"
	"slices"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/script/lua"
	"example.com/leasehold/internal/command"
)

// databaseUse is what a script's source shows of its use of other databases than the one that it starts in.
type databaseUse struct {
	// possible says that it has a SELECT or a MOVE, or commands whose names it does not spell out.
	possible bool
	// indexes are the databases that the script names as constants. anyIndex says that it may give SELECT or MOVE any
	// other.
	indexes  []int
	anyIndex bool
}

// takesDatabase reports whether a word is the name of a command whose last argument is a database.
func takesDatabase[Word resp.Bytes](word Word) bool {
	spec, _ := command.Commands().Find([][]byte{[]byte(word)})
	return spec != nil && (spec.SelectsDatabase || spec.MovesToDatabase)
}

// noteDatabase takes the arguments of a redis.call whose command is a constant.
func (w *rewriter) noteDatabase(args []*lua.Node) {
	if !takesDatabase(args[0].Text) {
		return
	}
	last := args[len(args)-1]
	text := last.Text
	if last.Kind == lua.Number {
		text = w.Text(last.First)
	}
	if index, err := strconv.Atoi(text); err == nil && (last.Kind == lua.Number || last.Kind == lua.String) {
		w.indexes = append(w.indexes, index)
	} else {
		w.anyIndex = true
	}
}

func (n needs) databaseUse() databaseUse {
	use := databaseUse{indexes: n.indexes, anyIndex: n.anyIndex}
	use.anyIndex = use.anyIndex || n.anyCommand && slices.ContainsFunc(slices.Collect(maps.Keys(n.literals)), takesDatabase)
	use.possible = use.anyIndex || len(use.indexes) > 0 || n.anyCommand
	return use
}

// Databases returns the databases, below the tenant's quota of them, that a run with some arguments is likely to select
// or move keys to. A running script cannot wait for a database's first use, so the tenant must have them all
// beforehand.
func (s *Script) Databases(args [][]byte, quota int) (indexes []int) {
	use := &s.databases
	if !use.possible {
		return nil
	}
	if !use.anyIndex && !slices.ContainsFunc(args, takesDatabase) {
		return slices.DeleteFunc(slices.Clone(use.indexes), func(index int) bool { return index < 0 || index >= quota })
	}
	for index := range quota {
		indexes = append(indexes, index)
	}
	return indexes
}
