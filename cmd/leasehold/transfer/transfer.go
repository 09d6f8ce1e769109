package transfer

import (
	"fmt"

	"example.com/leasehold/internal/rdb"
	"example.com/leasehold/tenantd/api"
)

// maxNamedKeys bounds the skipped keys that a report names.
const maxNamedKeys = 10

// Job is one export or import.
type Job struct {
	Tenant  api.Tenant
	Gateway *Server
	// RatePercent is the part of the tenant's rate quotas that the job may take.
	RatePercent int
	// SkipUnsupported leaves out the keys that cannot be copied, which otherwise end the job.
	SkipUnsupported bool
	// Replace and AllowEviction are for an import.
	Replace, AllowEviction bool
	// Show is called after every step, and must be quick.
	Show func(Progress)

	// Report is what has been done so far, also after a failure.
	Report   Report
	progress Progress
}

// Report is what a job has done.
type Report struct {
	// Keys and Bytes are what was copied.
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
	// Kept is the number of keys that the tenant had already.
	Kept    int64    `json:"kept"`
	Expired int64    `json:"expired"`
	Skipped int64    `json:"skipped"`
	Evicted int64    `json:"evicted"`
	Notes   []string `json:"notes,omitempty"`
}

// Progress is how far a job has come in its present stage.
type Progress struct {
	Stage string
	Keys  int64
	// Total is an estimate, and 0 where there is none.
	Total int64
	// Waiting is the error for which a step is being tried again, or empty.
	Waiting string
}

func (j *Job) begin(stage string, total int64) {
	j.progress = Progress{Stage: stage, Total: total}
	j.Show(j.progress)
}

func (j *Job) advance(keys int) {
	j.progress.Keys += int64(keys)
	j.Show(j.progress)
}

func (j *Job) note(format string, args ...any) {
	j.Report.Notes = append(j.Report.Notes, fmt.Sprintf(format, args...))
}

func (j *Job) copied(entry rdb.Entry) {
	j.Report.Keys++
	j.Report.Bytes += int64(len(entry.Key) + len(entry.Payload))
}

func describe(entry rdb.Entry) string {
	return fmt.Sprintf("key %.200q in database %d", entry.Key, entry.Database)
}

// skip leaves out a key that cannot be copied, or returns the error that ends the job.
func (j *Job) skip(entry rdb.Entry, why string) error {
	if !j.SkipUnsupported {
		return unsupported(entry, why)
	}
	j.Report.Skipped++
	if j.Report.Skipped <= maxNamedKeys {
		j.note("Skipped %s: %s.", describe(entry), why)
	} else if j.Report.Skipped == maxNamedKeys+1 {
		j.note("Further keys were skipped, and are not named.")
	}
	return nil
}

func unsupported(entry rdb.Entry, why string) error {
	return fmt.Errorf("%s cannot be copied: %s; add --skip-unsupported to go on without such keys", describe(entry), why)
}
