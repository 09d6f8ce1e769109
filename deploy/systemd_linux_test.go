package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

const (
	gatewayUnit = "leasehold-gateway.service"
	tenantdUnit = "leasehold-tenantd.service"
	valkeyUnit  = "leasehold-valkey@.service"
)

// analyze runs systemd-analyze on a unit's text, with the binary where the tests have it.
func analyze(t *testing.T, name, text string, args ...string) (string, error) {
	t.Helper()
	program, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Fatalf("%v; install systemd 251 or later, as with `apt-get install systemd`. It need not be running.", err)
	}
	path := filepath.Join(t.TempDir(), name)
	text = strings.ReplaceAll(text, "/usr/local/bin/leasehold ", devtest.Binary(t)+" ")
	devtest.Check(t, os.WriteFile(path, []byte(text), 0o644))
	return tryProgram(t, nil, append(append([]string{program}, args...), path)...)
}

// complaints returns what systemd has against a unit. Its exit status would
// not do, since it only warns of a line that it ignores.
func complaints(t *testing.T, name, text string) string {
	t.Helper()
	output, err := analyze(t, name, text, "verify", "--man=no", "--recursive-errors=no")
	if err != nil {
		output += err.Error()
	}
	return output
}

func TestSystemdAcceptsTheUnitsAndFindsThemConfined(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		gatewayUnit: textOf(t, "systemd/"+gatewayUnit),
		tenantdUnit: textOf(t, "systemd/"+tenantdUnit) + textOf(t, "systemd/tenantd-tls.conf"),
		valkeyUnit:  textOf(t, "systemd/"+valkeyUnit),
	} {
		if got := complaints(t, name, text); got != "" {
			t.Errorf("%s:\n%s", name, got)
		}
		// The threshold is an exposure of 2.0, where 10 is no protection.
		if output, err := analyze(t, name, text, "security", "--offline=true", "--threshold=20"); err != nil {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
		for _, match := range regexp.MustCompile(`%d/(\S+)`).FindAllStringSubmatch(text, -1) {
			if !strings.Contains(text, "\nLoadCredential="+match[1]+":") {
				t.Errorf("%s reads the credential %s, and does not load it", name, match[1])
			}
		}
	}
}

func TestSystemdRefusesABadUnit(t *testing.T) {
	t.Parallel()
	for good, bad := range map[string]string{"\nMemoryMax=": "\nMemoryMost=", "CPUQuota=200%": "CPUQuota=much", "ExecStart=/usr/local": "ExecStart=/absent"} {
		if complaints(t, gatewayUnit, strings.Replace(textOf(t, "systemd/"+gatewayUnit), good, bad, 1)) == "" {
			t.Errorf("%q passed", bad)
		}
	}
}

func TestSystemdLetsTheGatewayDrain(t *testing.T) {
	t.Parallel()
	after := func(key string) string {
		_, rest, _ := strings.Cut(textOf(t, "systemd/"+gatewayUnit), key)
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	wantTimeToDrain(t, after("LEASEHOLD_GRACE="), after("TimeoutStopSec="))
}
