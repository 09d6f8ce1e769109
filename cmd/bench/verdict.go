package main

import (
	"fmt"
	"io"
	"strings"
)

// bound says on which side of its limit a figure must be.
type bound int

const (
	atMost bound = iota
	atLeast
	under
)

func (b bound) String() string {
	return [...]string{atMost: "at most", atLeast: "at least", under: "under"}[b]
}

// verdict is a figure and its target.
type verdict struct {
	what         string
	value, limit float64
	bound        bound
	unit         string
}

// met is false for NaN, whatever the bound.
func (v verdict) met() bool {
	switch v.bound {
	case atLeast:
		return v.value >= v.limit
	case under:
		return v.value < v.limit
	default:
		return v.value <= v.limit
	}
}

// judge prints each verdict, and returns an error if any target was missed.
func judge(out io.Writer, verdicts []verdict) error {
	var missed []string
	for _, v := range verdicts {
		outcome := "met"
		if !v.met() {
			outcome = "MISSED"
			missed = append(missed, v.what)
		}
		if _, err := fmt.Fprintf(out, "%-7s %s: %.2f%s, %s %g%s\n", outcome, v.what, v.value, v.unit, v.bound, v.limit, v.unit); err != nil {
			return err
		}
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed the target for %s", strings.Join(missed, "; "))
	}
	return nil
}
