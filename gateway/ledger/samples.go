package ledger

import (
	_ "embed"
	"time"

	"example.com/leasehold/gateway/resp"
)

//go:embed samples.lua
var samplesScript guardedScript

// mergerTimeout is how long the merging gateway may be absent while others send samples, before one of them takes
// over.
const mergerTimeout = 20 * time.Second

// SampleVisit is what a gateway sends for a tenant's hit-rate curve. Either part may be empty.
type SampleVisit struct {
	// Batch holds uses of sampled keys. Summary is for the other gateways, and is stored only if this gateway is
	// the one that merges.
	Batch, Summary []byte
}

// Samples is the answer to a SampleVisit.
type Samples struct {
	// Merges is true if this gateway is the one that merges, and so gets all Batches. The other gateways get the
	// latest Summary, and so does one that has just taken over.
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

// Samples sends a gateway's samples. It returns false if the ledger is away.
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
