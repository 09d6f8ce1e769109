package deploy

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestTheBuildContextHasEveryPackageOfTheBinary(t *testing.T) {
	t.Parallel()
	const module = "example.com/leasehold/"
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/leasehold").Output()
	devtest.Check(t, err)
	rules := strings.Split(textOf(t, "../.dockerignore"), "\n")
	for name := range strings.FieldsSeq(string(packages)) {
		path, own := strings.CutPrefix(name, module)
		if top, _, _ := strings.Cut(path, "/"); own && !slices.Contains(rules, "!"+top) {
			t.Errorf(".dockerignore leaves out %s", path)
		}
	}
}

func TestTheImageIsBuiltWithTheGoOfTheModule(t *testing.T) {
	t.Parallel()
	_, rest, _ := strings.Cut(textOf(t, "../go.mod"), "\ngo ")
	if want := " golang:" + strings.Fields(rest)[0] + " "; !strings.Contains(textOf(t, "Dockerfile"), want) {
		t.Errorf("the Dockerfile does not build with%s", want)
	}
}
