package ledger

import (
	_ "embed"
	"time"

	"example.com/leasehold/gateway/resp"
)

//go:embed samples.lua
var samplesScript guardedScript

// mergerTimeout is how long the gateway that merges samples may stay away while others send some.
const mergerTimeout = 20 * time.Second

// SampleVisit is what a gateway brings for a tenant's hit-rate curve. Either part may be empty.
type SampleVisit struct {
	// Batch is uses of sampled keys. Summary is for the other gateways, and counts only from the one that merges.
	Batch, Summary []byte
}

// Samples is the answer to a SampleVisit.
type Samples struct {
	// Merges says that this gateway is the one to get all Batches. The others get the latest Summary, as it does when it takes over.
	Merges  bool
	Batches []SampleBatch
	Summary []byte
	// Now is the ledger's time, in milliseconds.
	Now int64
}

// SampleBatch is one visit's Batch, with the ledger's time then.
type SampleBatch struct {
	References []byte
	At         int64
}

// Samples serves a visit, and returns false where the ledger is away.
func (l *Ledger) Samples(gateway string, v SampleVisit) (Samples, bool) {
	fields := l.evalForReport(samplesScript, []string{"curve", "samples"}, gateway, string(v.Batch), string(v.Summary), millis(mergerTimeout))
	if len(fields) < 3 {
		return Samples{}, false
	}
	samples := Samples{Merges: integer(fields[0]) == 1, Now: integer(fields[1]), Summary: resp.Text(fields[2])}
	for pairs := fields[3:]; len(pairs) >= 2; pairs = pairs[2:] {
		micros, _ := resp.ParseInt(resp.Text(pairs[0]))
		samples.Batches = append(samples.Batches, SampleBatch{resp.Text(pairs[1]), micros / 1000})
	}
	return samples, true
}
