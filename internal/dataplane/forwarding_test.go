package dataplane

import (
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/topology"
)

func TestWhichSysctlFilesMakeARouter(t *testing.T) {
	const on, off = "net.ipv4.ip_forward = 1\n", "net/ipv4/ip_forward=0\n"
	for _, c := range []struct {
		files map[string]string
		want  bool
	}{
		{nil, false},
		{map[string]string{"etc/sysctl.conf": "#" + on + "net.ipv6.conf.all.forwarding=1"}, false},
		{map[string]string{"etc/sysctl.d/k8s.conf": "a=b\r\n  -" + on}, true},
		{map[string]string{"etc/sysctl.d/k8s.conf.bak": on}, false},
		{map[string]string{"usr/lib/sysctl.d/50.conf": on, "etc/sysctl.d/50.conf": ""}, false},
		{map[string]string{"usr/lib/sysctl.d/60.conf": on, "etc/sysctl.d/50.conf": off}, true},
		{map[string]string{"etc/sysctl.d/99.conf": on, "etc/sysctl.conf": off}, false},
	} {
		root := fstest.MapFS{}
		for name, content := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := forwardsAtBoot(root, topology.IPv4); got != c.want {
			t.Errorf("%q: got %t", c.files, got)
		}
	}
}
