package keepalived

import "testing"

func TestAnInterpreterNeedsAWrapperWhereverItLies(t *testing.T) {
	for program, want := range map[string]bool{
		"/usr/local/bin/python3.11": true, "/opt/bin/bash": true, "/snap/bin/kubectl": true, "/usr/bin/test": true,
		"/usr/local/bin/check-shell": false, "/etc/keepalived/sh.sh": false,
	} {
		if isSystemTool(program) != want {
			t.Errorf("%s needs a wrapper: want %t", program, want)
		}
	}
}
