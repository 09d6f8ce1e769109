package usage

// ClientCount is something that applications count for themselves, and tell a
// gateway with LEASEHOLD REPORT. They are stored by number, so new ones go at the end.
type ClientCount uint8

// What applications count, each in commands.
const (
	ClientRequests ClientCount = iota
	ClientTimeouts
	ClientErrors
	ClientRetries
	// ClientShed are those that a client refused without sending them.
	ClientShed
	clientCounts
)

// MaxClientCount is the most that one LEASEHOLD REPORT can add to a count.
const MaxClientCount = 100_000_000

// String returns the count's name in the command, in the API and in metrics.
func (c ClientCount) String() string {
	return [clientCounts]string{"requests", "timeouts", "errors", "retries", "shed"}[c]
}

// ClientCounts are indexed by ClientCount. Nothing checks that they are true.
type ClientCounts [clientCounts]int64
