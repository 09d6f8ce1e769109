package engine

// With SanitizeSetting at SanitizeClients, a node checks each payload that a client gives to RESTORE.
const (
	SanitizeSetting = "sanitize-dump-payload"
	SanitizeClients = "clients"
)

// Sanitizes reports whether a node with these settings checks such payloads. A Valkey
// that has dropped the setting always does.
func Sanitizes(config map[string]string) bool { return config[SanitizeSetting] != "no" }
