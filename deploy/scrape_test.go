package deploy

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

const scrapeConfig = "prometheus/prometheus.yml"

func TestPromtoolAcceptsTheScrapeConfig(t *testing.T) {
	t.Parallel()
	runProgram(t, nil, programOf(t, tools.Promtool(), "promtool"), "check", "config", scrapeConfig)
}

func TestPrometheusScrapesWhereComposeListens(t *testing.T) {
	t.Parallel()
	var config struct {
		Jobs []struct {
			Name   string                       `yaml:"job_name"`
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	devtest.Check(t, yaml.Unmarshal([]byte(textOf(t, scrapeConfig)), &config))
	targets := map[string]string{}
	for _, job := range config.Jobs {
		targets[job.Name] = strings.Join(job.Static[0].Targets, ",")
	}
	services := readCompose(t).Services
	for _, name := range []string{"gateway", "tenantd"} {
		if got, want := targets["leasehold-"+name], name+services[name].Environment["LEASEHOLD_HTTP_LISTEN"]; got != want {
			t.Errorf("the job leasehold-%s scrapes %q, want %q", name, got, want)
		}
	}
}
