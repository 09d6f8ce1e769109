package check

import (
	"testing"
)

// The console writes the URL between quotes, into a shell command and into code.
func TestAGatewayURLHoldsOnlyAHostAndAPort(t *testing.T) {
	for text, want := range map[string]bool{
		"redis://cache.example.com:6379": true,
		"rediss://gateway_1:6380/":       true,
		"redis://[::1]:6379":             true,
		"redis://:6379":                  false,
		"redis://a';id;':6379":           false,
		`redis://a"+b+":6379`:            false,
		"redis://$(id):6379":             false,
		"redis://a,b:6379":               false,
	} {
		if _, err := ParseGatewayURL(text); (err == nil) != want {
			t.Errorf("%s: got the error %v, want it accepted: %t", text, err, want)
		}
	}
}
