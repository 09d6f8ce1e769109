package devtest

import (
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
)

func TestACrashInAChildsLogIsAFailure(t *testing.T) {
	for output, crashed := range map[string]bool{
		"==================\nWARNING: DATA RACE\nWrite at 0x1":      true,
		"panic: runtime error: index out of range":                  true,
		"fatal error: concurrent map writes":                        true,
		"2026/01/01 http: panic serving 127.0.0.1:1: nil map":       true,
		"level=INFO msg=\"no panic: all is well\" addr=127.0.0.1:1": false,
	} {
		host, err := newHost()
		Check(t, err)
		process, err := host.Run(t.Context(), devstack.Program{Name: "child", Args: []string{"echo", output}})
		Check(t, err)
		_, err = process.Wait(t.Context())
		Check(t, err)
		lastLine := output[strings.LastIndex(output, "\n")+1:]
		if err := closeHost(host); (err != nil) != crashed || crashed && !strings.Contains(err.Error(), lastLine) {
			t.Errorf("%q: got %v", output, err)
		}
	}
}
