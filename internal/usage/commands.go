package usage

import (
	"strings"
	"time"
	"unicode"
)

// The most entries of each list for a tenant in one report.
const (
	MaxCommands = 32
	MaxRefused  = 8
	MaxSlow     = 32
	MaxFlushes  = 128
	// MaxSenders is for each Refused.
	MaxSenders = 10
)

// The most bytes of an error's message, of a connection's name, and of a slow command's key. The last is as in a node's log.
const (
	MaxTextBytes    = 300
	MaxNameBytes    = 100
	MaxSlowKeyBytes = 128
)

// OtherCommands stands for all the commands that a list has no room to name.
const OtherCommands = "(others)"

// CommandCounts is what became of one command's requests.
type CommandCounts struct {
	Command string `json:"command"`
	Calls   int64  `json:"calls"`
	// Operations has one for each key of a call that was not refused, and at least one. It leaves out node time.
	Operations int64 `json:"operations,omitempty"`
	Errors     int64 `json:"errors,omitempty"`
	Waits      int64 `json:"waits,omitempty"`
}

// Add adds other's counts to c, or with a sign of -1 takes them away.
func (c *CommandCounts) Add(other CommandCounts, sign int64) {
	c.Calls += sign * other.Calls
	c.Operations += sign * other.Operations
	c.Errors += sign * other.Errors
	c.Waits += sign * other.Waits
}

// Sender is the client that sent a command.
type Sender struct {
	// Address is its host and port, as the gateway sees them.
	Address string `json:"address"`
	// Name is from CLIENT SETNAME, and Credential is the ID of the one that it signed in with.
	Name       string `json:"name"`
	Credential string `json:"credential"`
}

// Reportable returns the sender as a report can hold it. A name that is cut ends in an ellipsis.
func (s Sender) Reportable() Sender {
	if len(s.Name) > MaxNameBytes { // CLIENT SETNAME takes only printable ASCII.
		s.Name = s.Name[:MaxNameBytes] + "…"
	}
	return s
}

// Like reports whether two senders differ at most in their ports, as the connections of one application do.
func (s Sender) Like(other Sender) bool {
	host := func(address string) string { return address[:strings.LastIndexByte(address, ':')+1] }
	return s.Name == other.Name && s.Credential == other.Credential && host(s.Address) == host(other.Address)
}

// Refused is the times, since they were last reported, that a command failed for one reason. Errors that a plain
// Valkey would give too are left out, except that for an unknown command. Its texts are printable UTF-8.
type Refused struct {
	// Command is empty for a connection that was closed between commands.
	Command string `json:"command"`
	// Reason names the cause of the refusal. It may be empty.
	Reason string `json:"reason,omitempty"`
	Count  int64  `json:"count"`
	// Code is the error's first word, Message the rest, and Client the connection's name, on one of those times.
	Code    string `json:"code"`
	Message string `json:"message"`
	Client  string `json:"client,omitempty"`
	// Senders has no two that are alike. MoreSenders says that there were others.
	Senders     []Sender `json:"senders,omitempty"`
	MoreSenders bool     `json:"more_senders,omitempty"`
}

// Slow is a command that took nodes long, by the gateway's measure. A node's own log cannot say who sent one.
type Slow struct {
	// At is when it ended.
	At      time.Time `json:"at"`
	Command string    `json:"command"`
	// Key is the start of its first.
	Key    []byte `json:"key,omitempty"`
	Micros int64  `json:"micros"`
	Sender Sender `json:"sender"`
}

// Flush is a FLUSHDB or a FLUSHALL, or Count of them that were alike and too many to tell apart.
type Flush struct {
	// At is when the last of them ended.
	At      time.Time `json:"at"`
	Command string    `json:"command"`
	// Database is the one that was selected.
	Database int `json:"database"`
	// Failed says that it got an error, and may have removed all of the keys, some, or none.
	Failed bool   `json:"failed"`
	Count  int64  `json:"count"`
	Sender Sender `json:"sender"`
}

// Printable returns the start of a client's text, in a form that a report can hold.
func Printable(text string, bytes int) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), bytes)], "?"))
}
