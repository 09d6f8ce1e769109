package engine

import "strings"

const (
	// NotificationsSetting is what turns a node's keyspace notifications on.
	NotificationsSetting = "notify-keyspace-events"
	// AllNotifications are its flags for every change, on a channel for each key.
	AllNotifications = "KA"
)

// NotifiesAll reports whether flags, as CONFIG GET gives them, include AllNotifications.
func NotifiesAll(flags string) bool {
	return strings.Contains(flags, "K") && strings.Contains(flags, "A")
}
