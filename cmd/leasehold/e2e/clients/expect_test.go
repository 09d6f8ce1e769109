package clients

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

// outcome is a value or an error, in the shape that go-redis's commands have.
type outcome[T any] interface{ Result() (T, error) }

type pair[T any] struct {
	value T
	err   error
}

func (p pair[T]) Result() (T, error) { return p.value, p.err }

// of makes an outcome of what a function returned.
func of[T any](value T, err error) outcome[T] { return pair[T]{value, err} }

func must[T any](t *testing.T, got outcome[T]) T {
	t.Helper()
	value, err := got.Result()
	devtest.Check(t, err)
	return value
}

func differs[T any](got outcome[T], want T) error {
	value, err := got.Result()
	if err == nil && !reflect.DeepEqual(value, want) {
		return fmt.Errorf("got %#v, want %#v", value, want)
	}
	return err
}

func expect[T any](t *testing.T, got outcome[T], want T) {
	t.Helper()
	devtest.Check(t, differs(got, want))
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	expect(t, of(got, nil), want)
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one with %q", err, part)
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatalf("no %T arrived", value)
	}
	return value
}

// unrelatedKeys returns keys without a hash tag, in sorted order. A few dozen
// reach every node of a sharded tenant.
func unrelatedKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("key:%04d", i)
	}
	return keys
}
