package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

const composeSecrets = "/run/secrets/"

// composeProject is the Compose file as Compose resolves it.
type composeProject struct {
	Services map[string]composeService
	Secrets  map[string]struct{ File string }
}

type composeService struct {
	Build               *struct{ Context, Dockerfile, Target string }
	Entrypoint, Command []string
	Environment         map[string]string
	Secrets             []composeGrant
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
	StopGrace string `json:"stop_grace_period"`
}

type composeGrant struct{ Source string }

// settings returns the service's arguments and variables as one text.
func (s composeService) settings() string { return fmt.Sprintln(s.Command, s.Environment) }

func readCompose(t *testing.T) (project composeProject) {
	t.Helper()
	// A warning would come first, and is no JSON.
	output := runProgram(t, nil, programOf(t, tools.Compose(), "docker-compose"),
		"--file", "compose/compose.yaml", "--profile", "*", "config", "--format", "json")
	if err := json.Unmarshal([]byte(output), &project); err != nil || len(project.Services) == 0 {
		t.Fatalf("%v in:\n%s", err, output)
	}
	return project
}

// makeSecrets runs a copy of make-secrets.sh in folder, and returns where the secrets are.
func makeSecrets(t *testing.T, folder string) string {
	t.Helper()
	script := filepath.Join(folder, "make-secrets.sh")
	devtest.Check(t, os.WriteFile(script, []byte(textOf(t, "compose/make-secrets.sh")), 0o600))
	runProgram(t, nil, "sh", script)
	return filepath.Join(folder, "secrets")
}

func TestComposePublishesOnlyOnLoopbackAndHasWhatItNames(t *testing.T) {
	t.Parallel()
	secretPattern := regexp.MustCompile(composeSecrets + `([a-z-]+)`)
	for name, service := range readCompose(t).Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s mounts what is not there: %v", name, err)
			}
		}
		for _, match := range secretPattern.FindAllStringSubmatch(service.settings(), -1) {
			if !slices.Contains(service.Secrets, composeGrant{match[1]}) {
				t.Errorf("%s reads the secret %s, and is not given it", name, match[1])
			}
		}
		if build := service.Build; build != nil {
			dockerfile := textOf(t, filepath.Join(build.Context, build.Dockerfile))
			if build.Target != "" && !strings.Contains(dockerfile, " AS "+build.Target+"\n") {
				t.Errorf("%s is built from the stage %s, which the Dockerfile lacks", name, build.Target)
			}
		}
	}
}

func TestComposeUsesOnlySettingsThatExist(t *testing.T) {
	t.Parallel()
	for name, service := range readCompose(t).Services {
		switch {
		case service.Build == nil:
		case name == "gateway", name == "tenantd":
			wantKnownSettings(t, name, service.Command[0], service.settings())
		default:
			wantKnownSettings(t, name, "clusters create", service.settings())
		}
	}
}

func TestComposeLetsTheGatewayDrain(t *testing.T) {
	t.Parallel()
	gateway := readCompose(t).Services["gateway"]
	wantTimeToDrain(t, gateway.Environment["LEASEHOLD_GRACE"], gateway.StopGrace)
}

func wantTimeToDrain(t *testing.T, grace, killedAfter string) {
	t.Helper()
	needed, err := time.ParseDuration(grace)
	devtest.Check(t, err)
	allowed, err := time.ParseDuration(killedAfter)
	devtest.Check(t, err)
	if allowed <= needed {
		t.Errorf("the gateway drains for %s, and is killed after %s", needed, allowed)
	}
}

func TestSecretsAreRandomPrivateAndKept(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	secrets, others := makeSecrets(t, folder), makeSecrets(t, t.TempDir())
	names := map[string]string{}
	for _, secret := range readCompose(t).Secrets {
		name := filepath.Base(secret.File)
		text := textOf(t, filepath.Join(secrets, name))
		if names[text] != "" || text == textOf(t, filepath.Join(others, name)) {
			t.Errorf("%s is the same as another secret", name)
		}
		names[text] = name
	}
	makeSecrets(t, folder)
	for text, name := range names {
		if textOf(t, filepath.Join(secrets, name)) != text {
			t.Errorf("a second run changed %s", name)
		}
	}
	if info, err := os.Stat(secrets); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is %v (%v), want mode 0700", info, err)
	}
}
