package deploy

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

const (
	everyOption = "--values=testdata/every-option.yaml"

	gatewayPod       = "Deployment/leasehold-gateway spec template spec "
	tenantdPod       = "Deployment/leasehold-tenantd spec template spec "
	gatewayContainer = gatewayPod + "containers gateway "
	tenantdContainer = tenantdPod + "containers tenantd "
	autoscaler       = "HorizontalPodAutoscaler/leasehold-gateway spec "
)

func helm(t *testing.T, verb string, flags ...string) (string, error) {
	args := []string{
		programOf(t, tools.Helm(), "helm"), verb, "helm/leasehold",
		"--namespace=cache", "--kube-version=1.35.0", "--values=testdata/least-values.yaml",
	}
	if verb == "template" {
		args = slices.Insert(args, 2, "leasehold")
	}
	return tryProgram(t, []string{"KUBECONFIG=" + path.Join(t.TempDir(), "none")}, append(args, flags...)...)
}

// manifests are rendered objects, by KIND/NAME.
type manifests map[string]any

func renderChart(t *testing.T, flags ...string) manifests {
	t.Helper()
	output, err := helm(t, "template", flags...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	objects := manifests{}
	for decoder := yaml.NewDecoder(strings.NewReader(output)); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, output)
		}
		objects[fmt.Sprint(object["kind"], "/", manifests(object).at("metadata name"))] = object
	}
}

// at follows words into the objects, and returns nil where one leads nowhere.
// In a list, a word is a position or an element's name.
func (m manifests) at(words string) any {
	var value any = map[string]any(m)
	for word := range strings.FieldsSeq(words) {
		fields, _ := value.(map[string]any)
		list, _ := value.([]any)
		value = fields[word]
		for i, element := range list {
			if named, _ := element.(map[string]any); strconv.Itoa(i) == word || named["name"] == word {
				value = element
			}
		}
	}
	return value
}

func (m manifests) list(words string) []any {
	list, _ := m.at(words).([]any)
	return list
}

// want compares values as they print. A nil one must be absent.
func (m manifests) want(t *testing.T, values map[string]any) {
	t.Helper()
	for words, want := range values {
		if got := m.at(words); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s is %v, want %v", words, got, want)
		}
	}
}

// secretFiles returns SECRET/KEY for each of a part's variables that names a mounted file.
func (m manifests) secretFiles(part string) map[string]any {
	pod := "Deployment/leasehold-" + part + " spec template spec "
	sources, container := pod+"volumes secrets projected sources ", pod+"containers "+part+" "
	files := map[string]any{}
	for i := range m.list(sources) {
		secret := fmt.Sprint(sources, i, " secret ")
		file := fmt.Sprint(m.at(container+"volumeMounts secrets mountPath"), "/", m.at(secret+"items 0 path"))
		variable := "no variable names " + file
		for j := range m.list(container + "env") {
			if entry := fmt.Sprint(container, "env ", j); m.at(entry+" value") == file {
				variable = fmt.Sprint(m.at(entry + " name"))
			}
		}
		files[variable] = fmt.Sprint(m.at(secret+"name"), "/", m.at(secret+"items 0 key"))
	}
	return files
}

func TestHelmLintsTheChart(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--strict"}, {"--strict", everyOption}} {
		if output, err := helm(t, "lint", flags...); err != nil {
			t.Errorf("%v: %v\n%s", flags, err, output)
		}
	}
}

func TestTheChartByDefault(t *testing.T) {
	t.Parallel()
	objects := renderChart(t)
	objects.want(t, map[string]any{
		gatewayContainer + "image":                           "leasehold:v1.2.3",
		gatewayContainer + "env LEASEHOLD_TENANTD value":     "https://leasehold-tenantd.cache.svc:8080",
		gatewayContainer + "env LEASEHOLD_PLAIN_TENANTD":     nil,
		tenantdContainer + "env LEASEHOLD_GATEWAY_URL value": "redis://leasehold-gateway.cache.svc:6380",
		tenantdContainer + "readinessProbe httpGet scheme":   "HTTPS",
		gatewayContainer + "resources limits cpu":            nil,
		gatewayPod + "affinity":                              nil,
		"Deployment/leasehold-gateway spec replicas":         nil,
		autoscaler + "scaleTargetRef name":                   "leasehold-gateway",
		autoscaler + "metrics 0 containerResource name":      "cpu",
		autoscaler + "behavior scaleUp tolerance":            0.02,
		autoscaler + "behavior scaleDown tolerance":          0.05,
		"PodMonitor/leasehold-gateway":                       nil,
	})
	for _, part := range []string{"gateway", "tenantd"} {
		name := "/leasehold-" + part + " spec "
		pod, labels := "Deployment"+name+"template spec ", objects.at("Deployment"+name+"template metadata labels")
		objects.want(t, map[string]any{
			"Service" + name + "selector":                                 labels,
			"PodDisruptionBudget" + name + "selector matchLabels":         labels,
			"PodDisruptionBudget" + name + "maxUnavailable":               1,
			pod + "topologySpreadConstraints 1 topologyKey":               "topology.kubernetes.io/zone",
			pod + "topologySpreadConstraints 1 labelSelector matchLabels": labels,
			pod + "securityContext runAsNonRoot":                          true,
			pod + "containers 0 securityContext readOnlyRootFilesystem":   true,
			pod + "containers 0 startupProbe httpGet path":                "/healthz",
			pod + "containers 0 livenessProbe httpGet path":               "/healthz",
			pod + "containers 0 readinessProbe httpGet path":              "/readyz",
		})
	}
	manifests{"gateway": objects.secretFiles("gateway")}.want(t, map[string]any{"gateway": map[string]string{
		"LEASEHOLD_GATEWAY_TOKEN_FILE": "tokens/gateway-token", "LEASEHOLD_TENANTD_CA": "tenantd-tls/ca.crt",
	}})
}

func TestTheChartWithEveryOption(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, everyOption)
	const beside = gatewayPod + "affinity podAffinity preferredDuringSchedulingIgnoredDuringExecution 0 podAffinityTerm "
	const monitor = "PodMonitor/leasehold-tenantd spec podMetricsEndpoints 0 "
	objects.want(t, map[string]any{
		gatewayContainer + "env LEASEHOLD_TENANTD value":             "https://leasehold-tenantd.cache.svc:443",
		tenantdContainer + "env LEASEHOLD_GATEWAY_URL value":         "rediss://leasehold-gateway.cache.svc:6380",
		gatewayContainer + "env LEASEHOLD_MAX_ARGUMENTS value":       "2000000",
		gatewayContainer + "env LEASEHOLD_GRACE value":               "90s",
		gatewayContainer + "lifecycle preStop sleep seconds":         5,
		gatewayPod + "terminationGracePeriodSeconds":                 100,
		gatewayContainer + "resources limits":                        map[string]string{"cpu": "2", "memory": "3Gi"},
		beside + "labelSelector matchLabels app":                     "valkey",
		beside + "namespaces 0":                                      "data",
		beside + "topologyKey":                                       "kubernetes.io/hostname",
		gatewayPod + "topologySpreadConstraints 1 whenUnsatisfiable": "DoNotSchedule",
		gatewayPod + "tolerations 0 key":                             "cache",
		monitor + "relabelings 0 replacement":                        "leasehold-tenantd",
		monitor + "port":                                             "metrics",
		monitor + "scheme":                                           nil,
		tenantdContainer + "ports metrics containerPort":             9080,
		tenantdContainer + "env LEASEHOLD_HTTP_LISTEN value":         ":9080",
		"PodMonitor/leasehold-gateway metadata labels release":       "monitoring",
	})
	manifests{"tenantd": objects.secretFiles("tenantd")}.want(t, map[string]any{"tenantd": map[string]string{
		"LEASEHOLD_POSTGRES_URL_FILE": "tokens/postgres-url", "LEASEHOLD_ENCRYPTION_KEY_FILE": "tokens/encryption-key",
		"LEASEHOLD_ADMIN_TOKEN_FILE": "tokens/admin-token", "LEASEHOLD_GATEWAY_TOKEN_FILE": "tokens/gateway-token",
		"LEASEHOLD_OIDC_CLIENT_SECRET_FILE": "tokens/oidc", "LEASEHOLD_CLUSTER_TLS_CA": "nodes-tls/ca.crt",
		"LEASEHOLD_TLS_CERT": "tenantd-tls/tls.crt", "LEASEHOLD_TLS_KEY": "tenantd-tls/tls.key",
		"LEASEHOLD_CLUSTER_TLS_CERT": "nodes-tls/tls.crt", "LEASEHOLD_CLUSTER_TLS_KEY": "nodes-tls/tls.key",
	}})
	wantKnownSettings(t, "the chart", "gateway", fmt.Sprint(objects.at(gatewayContainer)))
	wantKnownSettings(t, "the chart", "tenantd", fmt.Sprint(objects.at(tenantdContainer)))
}

func TestTheChartWithoutTLSOnAnOlderKubernetes(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, "--kube-version=1.30.0", "--set=tenantd.tls.secretName=,tenantd.plainHTTP=true")
	objects.want(t, map[string]any{
		gatewayContainer + "env LEASEHOLD_TENANTD value":       "http://leasehold-tenantd.cache.svc:8080",
		gatewayContainer + "env LEASEHOLD_PLAIN_TENANTD value": true,
		tenantdContainer + "env LEASEHOLD_TLS_CERT":            nil,
		tenantdContainer + "livenessProbe httpGet scheme":      "HTTP",
		autoscaler + "minReplicas":                             3,
		autoscaler + "behavior scaleUp tolerance":              nil,
	})
	wantKnownSettings(t, "the chart", "gateway", fmt.Sprint(objects.at(gatewayContainer)))
}

func TestTheChartForAPoolOfGatewaysAlone(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, "--set=tenantd.enabled=false,gateway.pool=east,gateway.tenantdURLs={https://a:1,https://b:1}",
		"--set=gateway.autoscaling.enabled=false,gateway.replicas=4,gateway.env.LEASEHOLD_ZONE=z",
		"--set=gateway.shareMachines.enabled=true,gateway.shareMachines.required=true,gateway.shareMachines.valkeyLabels.app=valkey")
	objects.want(t, map[string]any{
		gatewayContainer + "env LEASEHOLD_TENANTD value": "https://a:1,https://b:1",
		gatewayContainer + "env LEASEHOLD_POOL value":    "east",
		gatewayContainer + "env LEASEHOLD_ZONE value":    "z",
		"Deployment/leasehold-gateway spec replicas":     4,

		gatewayPod + "affinity podAffinity requiredDuringSchedulingIgnoredDuringExecution 0 labelSelector matchLabels app": "valkey",
	})
	if len(objects) != 3 {
		t.Errorf("got %d objects, want the gateways' Deployment, Service and budget", len(objects))
	}
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"secretName=":                        "set secretName",
		"image.tag=":                         "set image.tag",
		"tenantd.tls.secretName=":            "snapshots hold passwords",
		"tenantd.plainHTTP=true":             "set either",
		"tenantd.enabled=false":              "set gateway.tenantdURLs",
		"gateway.shareMachines.enabled=true": "needs valkeyLabels",
		"gateway.autoscaling.minReplicas=31": "above maxReplicas",
		"gateway.env.LEASEHOLD_GRACE=5m":     "the chart sets LEASEHOLD_GRACE",
		"gateway.replica=2":                  "'replica' not allowed",
	} {
		if output, err := helm(t, "template", "--set="+values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v and %.300q, want a refusal with %q", values, err, output, want)
		}
	}
}
