package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// listed returns one field of each connection in a CLIENT LIST, in order of text.
func listed(c *wire.Conn, field string, filters ...string) []string {
	var values []string
	for word := range strings.FieldsSeq(c.Do(append([]string{"CLIENT", "LIST"}, filters...)...).Text) {
		if value, ok := strings.CutPrefix(word, field+"="); ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func (a *app) awaitNames(c *wire.Conn, want ...string) {
	a.Helper()
	devtest.Eventually(a.T, func() error {
		if got := listed(c, "name"); !slices.Equal(got, want) {
			return fmt.Errorf("CLIENT LIST has %q, want %q", got, want)
		}
		return nil
	})
}

func (a *app) named(gateway int, name string) *wire.Conn {
	a.Helper()
	c := a.connect(gateway)
	c.Want("+OK", "CLIENT", "SETNAME", name)
	return c
}

func TestClientListShowsTheTenantsConnectionsOnEveryGateway(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		a.neighbour().named(1, "stranger")
		here, listener, worker := a.named(0, "here"), a.named(1, "listener"), a.named(1, "worker")
		listener.Do("SUBSCRIBE", "news")
		a.awaitNames(here, "here", "listener", "worker")
		a.awaitNames(worker, "here", "listener", "worker")

		a.wantSet(listed(here, "addr", "NAME", "worker"), []string{worker.LocalAddr().String()})
		a.wantSet(listed(worker, "name", "ID", here.Do("CLIENT", "ID").Text), []string{"here"})
		a.awaitCount("subscribers", 1, func() int { return len(listed(here, "name", "TYPE", "pubsub")) })

		a.check(listener.Close())
		worker.Want("+OK", "CLIENT", "SETNAME", "renamed")
		a.awaitNames(here, "here", "renamed")
	})
}

func TestGatewayThatStopsTakesItsClientsOffTheList(t *testing.T) {
	a := newApp(t, sharded, 3)
	leaving, err := a.stack.StartGateway(t.Context())
	a.check(err)
	here := a.named(0, "here")
	a.through(leaving).named(0, "there")
	a.awaitNames(here, "here", "there")
	a.check(leaving.Stop())
	a.wantSet(listed(here, "name"), []string{"here"})
}

func TestCommandOfAClientThatWasAtRestShowsOnOtherGateways(t *testing.T) {
	t.Parallel()
	a := newApp(t, single, 2)
	here, resting := a.connect(0), a.named(1, "resting")
	a.awaitNames(here, "", "resting")
	resting.Want(":0", "STRLEN", "k")
	devtest.Eventually(t, func() error {
		if got := listed(here, "cmd", "NAME", "resting"); !slices.Equal(got, []string{"strlen"}) {
			return fmt.Errorf("its last command is %q", got)
		}
		return nil
	})
}
