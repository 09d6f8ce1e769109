package service

import (
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/store"
)

// Sender is the client behind a command.
type Sender struct {
	Address               string    `json:"address" doc:"Its host and port, as the gateway sees them."`
	Name                  string    `json:"name" doc:"From CLIENT SETNAME, or empty."`
	CredentialID          string    `json:"credential_id"`
	CredentialDescription string    `json:"credential_description" doc:"As it was then."`
	At                    time.Time `json:"at" doc:"When it last sent the command."`
}

func presentSender(s store.Sender) Sender {
	return Sender{s.Address, s.Name, s.Credential, s.Description, s.At.UTC()}
}

// Newest is the newest entries of a list of which only so many are kept.
type Newest[T any] struct {
	Page[T]
	Cut bool `json:"cut" doc:"Set where the list is full, so that older entries have been dropped."`
}

func newest[Row, T any](rows []Row, most int, present func(Row) T) Newest[T] {
	return Newest[T]{whole(rows, present), len(rows) >= most}
}

// reportedCommands checks the lists of a report that name commands and their senders.
func (c *checker) reportedCommands(t usage.Tenant) {
	c.atMost("by_command", len(t.ByCommand), usage.MaxCommands)
	for _, n := range t.ByCommand {
		c.word("by_command.command", n.Command)
		figures(c, "by_command", n.Calls, n.Operations, n.Errors, n.Waits)
	}
	c.atMost("refused", len(t.Refused), usage.MaxRefused)
	for _, r := range t.Refused {
		figures(c, "refused", r.Count)
		for _, text := range []string{r.Command, r.Reason, r.Code, r.Message, r.Client} {
			c.sentence("refused", text)
		}
		c.atMost("refused.senders", len(r.Senders), usage.MaxSenders)
		c.reportedSenders("refused.senders", r.Senders...)
	}
	c.atMost("slow", len(t.Slow), usage.MaxSlow)
	for _, slow := range t.Slow {
		c.moment("slow.at", slow.At)
		c.word("slow.command", slow.Command)
		c.reportedKey("slow", usage.Key{Name: slow.Key})
		figures(c, "slow", slow.Micros)
		c.reportedSenders("slow.sender", slow.Sender)
	}
	c.atMost("flushes", len(t.Flushes), usage.MaxFlushes)
	figures(c, "more_flushes", t.MoreFlushes)
	for _, flush := range t.Flushes {
		c.moment("flushes.at", flush.At)
		oneOf(c, "flushes.command", flush.Command, "flushdb", "flushall")
		c.between("flushes.database", int64(flush.Database), 0, snapshot.MaxDatabases)
		figures(c, "flushes", flush.Count)
		c.reportedSenders("flushes.sender", flush.Sender)
	}
}

func (c *checker) reportedSenders(field string, senders ...usage.Sender) {
	for _, sender := range senders {
		for _, text := range []string{sender.Address, sender.Name, sender.Credential} {
			c.sentence(field, text)
		}
	}
}
