package handler

import (
	"testing"

	"example.com/leasehold/internal/command"
)

func TestHandledCommandsAndHandlersMatch(t *testing.T) {
	all := handlersByName()
	for _, spec := range command.Commands().All() {
		h, found := all[spec.Name]
		delete(all, spec.Name)
		serves := h.start != nil || h.publishes != "" || h.answer != nil || h.rewrite != nil
		if handled := spec.Handling == command.Handled; handled != found || handled != serves {
			t.Errorf("%s: handled is %t in the table, but having a handler is %t", spec.Name, handled, serves)
		}
		// A transaction would pass such a command to a node as it is.
		if h.start != nil && h.plan == nil && !h.immediate && !spec.NoTransaction {
			t.Errorf("%s can be queued, but has no way to run in a transaction", spec.Name)
		}
	}
	for name := range all {
		t.Errorf("there is a handler for %s, which is not a command", name)
	}
}
