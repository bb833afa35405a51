//go:build kernel || network

package e2e

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// keepAskingAt opens one new connection after another to each address, and asks again on
// one that stays open. The result stops that, and fails the test if any request was lost.
func keepAskingAt(t testing.TB, client *lab.Host, addresses ...string) (finish func()) {
	var lasting []net.Conn
	for _, address := range addresses {
		lasting = append(lasting, client.Dial("tcp", address))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var asker sync.WaitGroup
	var asked int
	var lost error
	asker.Go(func() {
		for isLast := false; lost == nil && !isLast; time.Sleep(100 * time.Millisecond) {
			isLast = ctx.Err() != nil
			for i, address := range addresses {
				_, fresh := client.Ask("tcp", address)
				_, old := lab.AskOn(lasting[i])
				lost, asked = errors.Join(lost, fresh, old), asked+2
			}
		}
	})
	return func() {
		t.Helper()
		cancel()
		asker.Wait()
		must(t, lost)
		t.Logf("%d requests, none lost", asked)
	}
}
