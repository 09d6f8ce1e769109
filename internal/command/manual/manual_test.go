package manual

import (
	"os"
	"testing"

	"example.com/leasehold/internal/command"
)

func TestThePageIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	if string(page) != Page(command.Commands()) {
		t.Fatal("docs/commands.md is stale: run go generate ./internal/command")
	}
}

func TestSubcommandsAreListedUnderTheirParent(t *testing.T) {
	var specs []*command.Spec
	for _, name := range []string{"acl|help", "command", "command|count", "command|info", "get"} {
		specs = append(specs, command.Commands().Named(name))
	}
	if got, want := names(specs), "ACL HELP, COMMAND, COMMAND (COUNT, INFO), GET"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}
