package client

import (
	"cmp"
	"errors"
	"time"
)

// Options are a Client's limits. A field that is zero has its default.
type Options struct {
	// Timeout bounds a whole call, with its waits and retries, where the context
	// does not end sooner. Keep it above the tenant's timeout_ms. A call with a
	// blocking command has only its context. The default is 3 s.
	Timeout time.Duration
	// CommandsPerSecond caps what is sent, retries included. A call waits its
	// turn, unless that would come after its deadline. By default there is no cap.
	CommandsPerSecond int
	// MaxAttempts is the most times that one command is sent, so 1 turns retries
	// off. The default is 3.
	MaxAttempts int
	// RetryPercent is the number of retries that 100 commands earn, up to 100.
	// The default is 10.
	RetryPercent int
	// ReportEvery is how often the gateway is told what Stats has gained. The
	// default is 5 s.
	ReportEvery time.Duration
}

func (o Options) resolve() (Options, error) {
	switch {
	case o.Timeout < 0:
		return o, errors.New("the option Timeout must not be negative")
	case o.CommandsPerSecond < 0:
		return o, errors.New("the option CommandsPerSecond must not be negative")
	case o.MaxAttempts < 0:
		return o, errors.New("the option MaxAttempts must not be negative; 1 turns retries off")
	case o.RetryPercent < 0 || o.RetryPercent > 100:
		return o, errors.New("the option RetryPercent must be from 0 to 100")
	case o.ReportEvery < 0:
		return o, errors.New("the option ReportEvery must not be negative")
	}
	o.Timeout = cmp.Or(o.Timeout, 3*time.Second)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 3)
	o.RetryPercent = cmp.Or(o.RetryPercent, 10)
	o.ReportEvery = cmp.Or(o.ReportEvery, 5*time.Second)
	return o, nil
}
