package gateway

import (
	"os/exec"
	"strings"
	"testing"
)

func TestDataPlaneImportsNothingOfTheControlPlane(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./...").Output()
	if err != nil || !strings.Contains(string(output), "leasehold/gateway/session") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for path := range strings.FieldsSeq(string(output)) {
		for _, barred := range []string{"leasehold/tenantd", "leasehold/web", "leasehold/internal/devstack", "jackc/pgx"} {
			if strings.Contains(path, barred) {
				t.Errorf("the gateway depends on %s", path)
			}
		}
	}
}

func TestTheClientImportsNothingOfTheServer(t *testing.T) {
	const module = "example.com/leasehold/"
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./client/...").Output()
	if err != nil || !strings.Contains(string(output), module+"gateway/client\n") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for path := range strings.FieldsSeq(string(output)) {
		if strings.HasPrefix(path, module) && !strings.HasPrefix(path+"/", module+"gateway/client/") {
			t.Errorf("the client depends on %s", path)
		}
	}
}
