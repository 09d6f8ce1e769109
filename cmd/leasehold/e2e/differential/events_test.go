package differential

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
)

// listen returns connections that hear every keyspace event.
func (p *pair) listen(t wire.T, protocol int) *twins {
	t.Helper()
	listener := p.connect(t, protocol)
	listener.each("PSUBSCRIBE __key*")
	return listener
}

// eventsUntil returns the channels that a listener has heard of for each key, in order, up to the events of the last keys.
func eventsUntil(listener *wire.Conn, last []string) map[string][]string {
	byKey := make(map[string][]string)
	for left := len(last); left > 0; {
		words := listener.Next().Texts()
		kind, name, _ := strings.Cut(words[2], ":")
		key, event := name, words[3]
		if strings.HasPrefix(kind, "__keyevent") {
			key, event = event, key
			if slices.Contains(last, key) {
				left--
			}
		}
		byKey[key] = append(byKey[key], kind+" "+event)
	}
	return byKey
}

// sameEvents compares what a listener has heard. Each prefix is on one node, so a last write there follows all its events.
func (c *twins) sameEvents(listener *twins, prefixes []string) {
	c.t.Helper()
	var last []string
	for _, prefix := range prefixes {
		last = append(last, prefix+"last-event")
		c.each("SET " + prefix + "last-event v")
	}
	got, want := eventsUntil(listener.gateway, last), eventsUntil(listener.plain, last)
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(got)), maps.Keys(want)) {
		if !slices.Equal(got[key], want[key]) {
			c.t.Fatalf("after these, the events of %q differ:\n%s\ngateway: %q\nValkey:  %q", key, strings.Join(c.sent, "\n"), got[key], want[key])
		}
	}
}

// A gateway subscribes to each event by its name, and so would miss one that it did not know of.
func TestEveryWriteHasValkeysEvents(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.notify(t)
		prefix := p.prefixes[0]
		c, listener := p.connect(t, 2), p.listen(t, 2)
		for _, spec := range command.Commands().All() {
			if served(spec) && spec.Writes {
				c.seed(prefix)
				c.same(p.maker(prefix).Request(spec.Name))
				c.sameEvents(listener, []string{prefix})
			}
		}
		c.seed(prefix)
		for _, line := range []string{
			"SORT @lista ALPHA STORE @new", "GEORADIUS @geoa 15 37 500 km STORE @new", "ZADD @zseta INCR 1 a", "XADD @streama MAXLEN 1 * a b", "LTRIM @lista 1 0",
			"EXPIRE @hasha 1000", "PERSIST @hasha", "HEXPIRE @hasha 1000 FIELDS 1 a", "HPERSIST @hasha FIELDS 1 a", "HPEXPIREAT @hasha 1 FIELDS 1 b",
			"COPY @seta @setb REPLACE", "COPY @seta @seta DB 1", "XGROUP CREATECONSUMER @streama readers new", "ZREMRANGEBYLEX @zseta - +",
		} {
			request := strings.Fields(strings.ReplaceAll(line, "@", prefix))
			c.gateway.Do(request...)
			c.plain.Do(request...)
		}
		c.sameEvents(listener, []string{prefix})
	})
}
