//go:build bench && network && linux

package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// footprint is what an agent takes from its host.
type footprint struct {
	memoryMB, diskKB, packs, descriptors float64
}

func (a runningAgent) footprint() footprint {
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", a.Pid))
	succeed(a.b, err)
	f := footprint{memoryMB: memoryOf(a.Pid), descriptors: float64(len(descriptors))}
	succeed(a.b, filepath.Walk(a.stateDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			if f.diskKB += float64(info.Size()) / 1e3; strings.HasSuffix(path, ".pack") {
				f.packs++
			}
		}
		return nil // a file may be replaced meanwhile
	}))
	return f
}

// BenchmarkGrowth has an agent fetch, evaluate and apply 2,000 commits over HTTP,
// one at a time, and reports the peak of its footprint in each quarter of them.
// Its services are floating addresses, so that it needs no IPVS.
func BenchmarkGrowth(b *testing.B) {
	const commits, quarters, services = 2000, 4, 50
	for b.Loop() {
		host, repository := lab.NewSegment(b).NewHost("gw", "192.0.2.2/24"), gittest.New(b)
		repository.Write("layers/10-site/site.cue", `package topology
			clusters: site: {}
			gateways: gw: {cluster: "site", address: "192.0.2.2"}
			pools: main: {cluster: "site", addresses: "10.0.0.0/8", announce: "static"}`)
		server := repository.StartHTTP(gittest.ServerOptions{Listener: host.Listen("tcp", "127.0.0.1:0")})
		agent := startAgent(b, host, b.TempDir(), "--source", server.URL, "--log-level", "error")
		var peaks [quarters]footprint
		for commit := range commits {
			text := "package topology\n"
			for i := commit; i < commit+services; i++ {
				text += fmt.Sprintf("services: s%d: {pools: [\"main\"], vip: \"10.1.%d.%d\"}\n", i, i/256, i%256)
			}
			repository.Write("layers/20-services/services.cue", text)
			repository.Commit("Replace one service")
			agent.sync()
			now, peak := agent.footprint(), &peaks[commit*quarters/commits]
			*peak = footprint{max(peak.memoryMB, now.memoryMB), max(peak.diskKB, now.diskKB), max(peak.packs, now.packs), max(peak.descriptors, now.descriptors)}
		}
		if writes := agent.counters().Writes; writes != services+2*(commits-1) {
			b.Fatalf("%d writes: not every commit was applied", writes)
		}
		for i, peak := range peaks {
			report("commits %4d to %4d: %.1f MB resident, %.0f kB on disk, %.0f packs, %.0f descriptors",
				i*commits/quarters+1, (i+1)*commits/quarters, peak.memoryMB, peak.diskKB, peak.packs, peak.descriptors)
		}
		b.ReportMetric(peaks[quarters-1].memoryMB/peaks[1].memoryMB, "memory-last/second")
		b.ReportMetric(peaks[quarters-1].diskKB/peaks[1].diskKB, "disk-last/second")
	}
}
