package devstack_test

import (
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestAKilledDevTakesItsChildrenAlongAndStartsAgain(t *testing.T) {
	t.Parallel()
	folder := newDevFolder(t)
	dev, manifest := folder.start()
	devtest.Check(t, dev.Kill())
	for _, pid := range manifest.pids() {
		devtest.Eventually(t, func() error { return gone(pid) })
	}
	dev, _ = folder.start()
	useDemo(t, dev)
}
