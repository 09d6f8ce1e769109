package rest

import (
	"encoding/json"
	"net/http"
	"strings"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/commit"
)

const (
	retryHeader      = "Idempotency-Key"
	maxRetryKeyBytes = 255
	matchHeader      = "If-Match"
)

// These are the parts of a request. They are exported because huma fills in only the
// exported fields of an input, embedded ones included.
type (
	// Conditions are the headers that change how a write runs. route documents them where an operation takes them.
	Conditions struct {
		RetryKey string `header:"Idempotency-Key" hidden:"true" json:"-"`
		IfMatch  string `header:"If-Match" hidden:"true" json:"-"`

		// retry and revisions are the same headers, as the service takes them.
		retry     commit.Retry
		revisions commit.Revisions
	}
	// Named is a request about an object that has a name.
	Named struct {
		Conditions
		Name string `path:"name"`
	}
	// Identified is a request about an object that has an id.
	Identified struct {
		Conditions
		ID string `path:"id"`
	}
	// Part is a request about something that a team or a tenant has.
	Part struct {
		Named
		ID string `path:"id"`
	}
)

type (
	body[T any] struct {
		Conditions
		Body T
	}
	namedBody[T any] struct {
		Named
		Body T
	}
	identifiedBody[T any] struct {
		Identified
		Body T
	}
	partBody[T any] struct {
		Part
		Body T
	}
	namedPage struct {
		Named
		api.PageRequest
	}
)

// conditional is an input that embeds Conditions.
type conditional interface {
	parse(op api.Operation, input conditional) error
}

// parse sets retry and revisions from the headers. input is the whole request of which c is a part.
func (c *Conditions) parse(op api.Operation, input conditional) error {
	if namesRevision(c.IfMatch) {
		// A proxy that compresses answers makes their tags weak.
		c.revisions = strings.Split(strings.NewReplacer(`W/`, "", `"`, "", " ", "").Replace(c.IfMatch), ",")
	}
	if c.RetryKey == "" || op.Status != http.StatusCreated {
		return nil
	}
	if len(c.RetryKey) > maxRetryKeyBytes {
		return refusal.Invalid.Errorf("%s must be at most %d bytes", retryHeader, maxRetryKeyBytes)
	}
	request, err := json.Marshal(input)
	c.retry = commit.Retry{Key: c.RetryKey, Request: operationID(op) + string(request)}
	return err
}

func namesRevision(ifMatch string) bool { return ifMatch != "" && ifMatch != "*" }

// orZero stands in for a body that was left out.
func orZero[T any](given *T) (value T) {
	if given != nil {
		value = *given
	}
	return value
}
