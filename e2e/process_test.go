//go:build kernel || network

package e2e

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func awaitOutput(t testing.TB, process *lab.Process, words ...string) {
	t.Helper()
	lab.Eventually(t, func() error { return contains(process.Output(), words...) })
}

func awaitFailure(t testing.TB, process *lab.Process, words ...string) {
	t.Helper()
	awaitOutput(t, process, words...)
	if process.Wait() == nil {
		t.Fatalf("it has succeeded:\n%s", process.Output())
	}
}
