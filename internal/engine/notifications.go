package engine

import "strings"

// NotificationsSetting is what turns a node's keyspace notifications on.
const NotificationsSetting = "notify-keyspace-events"

// Events is a value of NotificationsSetting: letters in any order, each for a class of events or a kind of channel.
type Events string

// The letters, and some groups of them.
const (
	// KeyspaceChannels have the key in their name, and KeyeventChannels the event.
	KeyspaceChannels Events = "K"
	KeyeventChannels Events = "E"

	GenericEvents Events = "g"
	EvictedEvents Events = "e"
	NewKeyEvents  Events = "n"
	// AllChanges is every class but those of new keys and of misses.
	AllChanges Events = "A"

	// CheapEvents cost a node little, so any tenant may have them.
	CheapEvents Events = "KEgxe"
	// KnownEvents are the letters that Valkey takes.
	KnownEvents Events = "Ag$lshzxeKEtmdn"
)

// changeClasses are what AllChanges stands for, and letterOrder is how Valkey lists the letters.
const changeClasses, letterOrder = "g$lshzxetd", changeClasses + "nKEm"

func (e Events) spelledOut() string {
	return strings.ReplaceAll(string(e), string(AllChanges), changeClasses)
}

// Has reports whether e includes all of other.
func (e Events) Has(other Events) bool { return other.Without(e) == "" }

// Without returns the letters of e that other does not include.
func (e Events) Without(other Events) Events {
	dropped := other.spelledOut()
	return Events(strings.Map(func(letter rune) rune {
		if strings.ContainsRune(dropped, letter) {
			return -1
		}
		return letter
	}, e.spelledOut()))
}

// Canonical returns the same letters, each once and in Valkey's order. Those that it does not know come last.
func (e Events) Canonical() Events {
	known := Events(letterOrder).Without(Events(letterOrder).Without(e))
	return Events(strings.Replace(string(known), changeClasses, string(AllChanges), 1)) + e.Without(known)
}

// OnNodes returns the setting that nodes need for a tenant that has asked for e. Gateways subscribe only to
// keyevent channels, and derive the keyspace messages from those. Evictions need generic events too, because
// gateways evict by deleting.
func (e Events) OnNodes() Events {
	classes := e.Without(KeyspaceChannels + KeyeventChannels)
	if classes == "" {
		return ""
	}
	if classes.Has(EvictedEvents) {
		classes += GenericEvents
	}
	return (classes + KeyeventChannels).Canonical()
}
