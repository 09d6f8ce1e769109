package engine

import (
	"cmp"
	"errors"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// ErrorCode returns the first word of an error reply. It returns "" for an error that is not a node's reply.
func ErrorCode(err error) string {
	refusal, ok := errors.AsType[*valkey.ValkeyError](err)
	if !ok {
		return ""
	}
	code, _, _ := strings.Cut(refusal.Error(), " ")
	return cmp.Or(code, "ERR")
}
