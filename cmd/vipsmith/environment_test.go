package main

import "testing"

func TestWhichVariablesAreNearMisses(t *testing.T) {
	root := newRootCommand()
	agent, _, _ := root.Find([]string{"agent"})
	for variable, want := range map[string]string{
		"VIPSMITH_TRUSTED_KEY": "trusted-keys", "VIPSMITH_TRUSTEDKEYS": "trusted-keys", "VIPSMTIH_TRUSTED_KEYS": "trusted-keys",
		"vipsmith_trusted_keys": "trusted-keys", "VIPSMITH_TRUSTED-KEYS": "trusted-keys", "VIPSMITH_TRUSTED_KEYS_FILE": "trusted-keys",
		"VIPSMITH_STATUS_TOKEN": "status-token-file", "VIPSMITH_SORCE": "source", "VIPSMITH_DRYRUN": "dry-run",
		"VIPSMITH_AGENT_TRUSTED_KEYS": "trusted-keys", "VIPSMITH_TRUSTED": "trusted-keys", "VIPSMITH_KEYS": "trusted-keys",
		"VIPSMITH_AGENT_LISTEN": "listen", "VIPSMITH_STATE": "state-dir", "VIPSMITH_PASSWORDS_DIR": "password-dir",

		"VIPSMITH_TRUSTED_KEYS": "", "VIPSMITH_FORMAT": "", "VIPSMITH_CLUSTER": "", "VIPSMITH_SITE_NOTES": "", "HOST": "", "SOURCE": "",
		"VIPSMITH_SITE": "", "VIPSMITH_STAGE": "", "VIPSMITH_ZONE": "", "VIPSMITH_ROLE": "",
		"VIPSMITH_SERVICE_HOST": "", "VIPSMITH_SERVICE_PORT_HTTP": "", "VIPSMITH_PORT": "", "VIPSMITH_PORT_9747_TCP": "", "VIPSMITH_AGENT_SERVICE_HOST": "",
	} {
		if got, _ := meantFlag(variable, agent, agent.Flags()); got != want {
			t.Errorf("%s is taken for %q, want %q", variable, got, want)
		}
	}
}
