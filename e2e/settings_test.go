//go:build network

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/agent"
)

func TestABadSettingCostsNewCommitsAndNoService(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.pushVIPs(1)
	f.env = []string{"VIPSMITH_MAX_REMOVAL=most"}
	f.launch()
	must(t, contains(fmt.Sprint(f.process.Wait()), "exit status 2"))
	f.env = []string{"VIPSMITH_SERVICE_HOST=192.0.2.1", "VIPSMITH_PORT=tcp://192.0.2.1:9747"}
	f.start()
	f.sync()
	f.pushVIPs(2)

	for setting, words := range map[string]string{
		"VIPSMITH_FETCH_TIMEOUT=15":         "invalid VIPSMITH_FETCH_TIMEOUT",
		"VIPSMITH_TRUSTED_KEYS=/absent":     "cannot read the trusted keys",
		"VIPSMITH_TRUSTED_KEY=/etc/keys":    "did you mean VIPSMITH_TRUSTED_KEYS?",
		"VIPSMITH_STATEDIR=/elsewhere":      "did you mean VIPSMITH_STATE_DIR?",
		"VIPSMITH_LISTEN=everywhere":        "--listen",
		"VIPSMITH_STATUS_CERT=/etc/cert":    "give both --status-cert and --status-key",
		"VIPSMITH_STATUS_TOKEN_FIL=/tokens": "did you mean VIPSMITH_STATUS_TOKEN_FILE?",
	} {
		f.stop()
		// As after a reboot.
		f.Run("ip", "address", "del", vip+"/32", "dev", "eth0")
		f.env = []string{setting}
		must(t, contains(f.start().LastAttempt.Error, words))
		f.syncFails(words)
		f.expectVIPs(1)

		response, err := f.HTTPClient().Get("http://" + agent.DefaultListen + "/status")
		if err == nil {
			response.Body.Close()
		}
		expect(t, "the status answers with "+setting, err == nil && response.StatusCode == http.StatusOK, !strings.Contains(setting, "STATUS"))
	}
	f.stop()
	f.env, f.flags = nil, append(f.flags, "--fetch-timeout", "15")
	must(t, contains(f.start().LastAttempt.Error, "--fetch-timeout"))
	f.flags = f.flags[:len(f.flags)-2]
	f.stop()
	for _, setting := range []string{"VIPSMITH_TRUSTED_KEY=/etc/keys", "VIPSMITH_TRUSTED_KEYS=/absent"} {
		once := f.Command("env", slices.Concat([]string{setting, binary(t), "agent", "--once", "--state-dir", f.stateDir}, f.flags)...)
		expect(t, "--once succeeds with "+setting, run(t, once).exit == 0, false)
	}
	f.expectVIPs(1)
}
