package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

func leasehold(t *testing.T, line string) (string, error) {
	cmd := exec.CommandContext(t.Context(), devtest.Binary(t), strings.Fields(line)...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0", "HOME=" + t.TempDir()}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestARefusalToStartNamesTheFix(t *testing.T) {
	for line, want := range map[string][]string{
		"tenantd":                              {"LEASEHOLD_POSTGRES_URL", "--admin-token-file; make one with: openssl", "LEASEHOLD_GATEWAY_TOKEN", "--encryption-key-file"},
		"gateway":                              {"set LEASEHOLD_GATEWAY_TOKEN, or name a file"},
		"gateway --gateway-token-file hunter2": {"--gateway-token-file: no such file"},
		"gateway --gateway-token hunter2 --listen=":                {"give --listen a free HOST:PORT"},
		"gateway --gateway-token hunter2 --tenantd-ca missing.pem": {"--tenantd-ca", "missing.pem"},
		"gateway --gateway-token hunter2 --log-level loud":         {"--log-level"},
	} {
		output, err := leasehold(t, line)
		for _, words := range want {
			if err == nil || !strings.Contains(output, words) || strings.Contains(output, "hunter2") {
				t.Errorf("%s: want %q, got %v and:\n%s", line, words, err, output)
			}
		}
	}
}

func TestServersRunOnSecretsFromFilesOverTLSAndLogJSON(t *testing.T) {
	host, files, dir := devtest.Host(t), devtest.Certificates(t), t.TempDir()
	secrets := map[string]string{
		"postgres-url": devtest.Database(t), "admin-token": "admin-token-of-this-test", "gateway-token": "gateway-token-of-this-test", "encryption-key": strings.Repeat("5e", 32),
	}
	tenantdArgs := []string{devtest.Binary(t), "tenantd", "--tls-cert", files.CertFile, "--tls-key", files.KeyFile}
	for name, secret := range secrets {
		devtest.Check(t, os.WriteFile(filepath.Join(dir, name), []byte("\ufeff"+secret+"\r\n"), 0o600))
		tenantdArgs = append(tenantdArgs, "--"+name+"-file", filepath.Join(dir, name))
	}
	var addrs [6]string
	for i := range addrs {
		port, err := host.ReservePorts(1)
		devtest.Check(t, err)
		addrs[i] = devstack.Addr(port)
	}
	env := []string{"LEASEHOLD_LOG_FORMAT=json", "LEASEHOLD_LOG_LEVEL=DEBUG", "GORACE=atexit_sleep_ms=0"}
	whoami := fmt.Sprintf("whoami --api https://%s --token-file %s", addrs[0], filepath.Join(dir, "admin-token"))
	tenantd, err := host.Run(t.Context(), devstack.Program{
		Name: "tenantd", Args: append(tenantdArgs, "--listen", addrs[0], "--http-listen", addrs[5]), Env: env,
		Ready: func(context.Context) error { _, err := leasehold(t, whoami+" --api-ca "+files.CAFile); return err },
	})
	devtest.Check(t, err)
	for line, fix := range map[string]string{whoami: "--api-ca", strings.Replace(whoami, "https", "http", 1): "https://"} {
		if output, err := leasehold(t, line); err == nil || !strings.Contains(output, fix) {
			t.Errorf("%s gave %v and %s, which does not name %s", line, err, output, fix)
		}
	}
	for range 50 {
		if (api.Client{URL: "http://" + addrs[0]}).Ready(t.Context()) == nil {
			t.Fatal("tenantd answers without TLS")
		}
	}
	if lines := strings.Count(tenantd.LogTail(1000), "TLS handshake error"); lines == 0 || lines > 25 {
		t.Errorf("over 50 failed handshakes made %d lines", lines)
	}
	gateway, err := host.Run(t.Context(), devstack.Program{
		Name: "gateway", Env: append(env, "LEASEHOLD_GATEWAY_TOKEN_FILE="+filepath.Join(dir, "gateway-token")),
		Args:  []string{devtest.Binary(t), "gateway", "--tenantd", "https://" + addrs[0], "--tenantd-ca", files.CAFile, "--listen", addrs[1], "--http-listen", addrs[2], "--state-dir", dir},
		Ready: api.Client{URL: "http://" + addrs[2]}.Ready,
	})
	devtest.Check(t, err)
	for scheme, fix := range map[string]string{"https://": "--tenantd-ca", "http://": "must start with https://"} {
		mistaken, err := host.Run(t.Context(), devstack.Program{
			Name: "mistaken-" + strings.TrimSuffix(scheme, "://"), Env: append(env, "LEASEHOLD_GATEWAY_TOKEN_FILE="+filepath.Join(dir, "gateway-token")),
			Args:  []string{devtest.Binary(t), "gateway", "--tenantd", scheme + addrs[0], "--listen", addrs[3], "--http-listen", addrs[4], "--state-dir", t.TempDir()},
			Ready: func(context.Context) error { return nil },
		})
		devtest.Check(t, err)
		devtest.Eventually(t, func() error {
			if log := mistaken.LogTail(100); !strings.Contains(log, fix) {
				return fmt.Errorf("a gateway on %s does not name %s in: %s", scheme, fix, log)
			}
			return nil
		})
		devtest.Check(t, mistaken.Stop())
	}

	for _, server := range []*devstack.Process{gateway, tenantd} {
		devtest.Check(t, server.Stop())
		log := strings.TrimSpace(server.LogTail(1000))
		for line := range strings.SplitSeq(log, "\n") {
			var record struct{ Level, Msg string }
			if err := json.Unmarshal([]byte(line), &record); err != nil || record.Level == "" || record.Msg == "" {
				t.Errorf("%s logged %q", server.Name(), line)
			}
		}
		for name, secret := range secrets {
			if strings.Contains(log, secret) {
				t.Errorf("%s logged its %s", server.Name(), name)
			}
		}
	}
}

func TestProfilesDoNotShowTheCommandLine(t *testing.T) {
	host := devtest.Host(t)
	port, err := host.ReservePorts(1)
	devtest.Check(t, err)
	profiles := api.Client{URL: "http://" + devstack.Addr(port)}
	_, err = host.Run(t.Context(), devstack.Program{
		Name: "gateway", Env: []string{"GORACE=atexit_sleep_ms=0"},
		Args: []string{
			devtest.Binary(t), "gateway", "--gateway-token", "hunter2-hunter2-hunter2", "--tenantd", profiles.URL, "--state-dir", t.TempDir(),
			"--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--pprof-listen", devstack.Addr(port),
		},
		Ready: func(ctx context.Context) error { _, err := profiles.Text(ctx, "/debug/pprof/heap"); return err },
	})
	devtest.Check(t, err)
	if page, err := profiles.Text(t.Context(), "/debug/pprof/cmdline"); api.Status(err) != http.StatusNotFound {
		t.Errorf("got %q and %v", page, err)
	}
}

func TestVersionGivesTheFormatsThatTheManualDoes(t *testing.T) {
	manual, err := os.ReadFile("../../docs/upgrading.md")
	devtest.Check(t, err)
	var formats []any
	for _, row := range regexp.MustCompile(`(?m)^\| [^|]+ \| (\d+) \|`).FindAllStringSubmatch(string(manual), -1) {
		formats = append(formats, row[1])
	}
	if output, err := leasehold(t, "version"); err != nil || !strings.HasSuffix(output, fmt.Sprintf("formats: schema %s, snapshot %s, ledger %s\n", formats...)) {
		t.Errorf("got %v and %q, where the manual has %v", err, output, formats)
	}
}

// TestTheReferencePagesAreCurrent sees to it that the manual has every flag.
func TestEveryServerFlagHasItsVariable(t *testing.T) {
	for _, parser := range []*kong.Kong{kong.Must(new(gatewayCommand)), kong.Must(new(tenantdCommand))} {
		for _, flag := range parser.Model.Flags {
			if flag == parser.Model.HelpFlag {
				continue
			}
			if want := "LEASEHOLD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); len(flag.Envs) != 1 || flag.Envs[0] != want {
				t.Errorf("--%s has the variables %v, want %s", flag.Name, flag.Envs, want)
			}
		}
	}
}
