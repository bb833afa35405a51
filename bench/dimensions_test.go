//go:build bench && network && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
)

const oneSite = `clusters: c: {}
gateways: gw: {cluster: "c", address: "10.0.0.1"}
pools: p: {cluster: "c", addresses: "10.128.0.0/9", announce: "static"}
`

func addressOf(network, i int) string {
	return fmt.Sprintf("10.%d.%d.%d", network+i/62500, i/250%250, i%250+1)
}

func repeated(count int, line func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func writeDocument(b *testing.B, dir, name string, parts ...string) {
	writeFile(b, dir, name, "package topology\n"+strings.Join(parts, "\n"))
}

func plainService(i int, fields string) string {
	return fmt.Sprintf(`services: s%d: {ports: http: port: 80, backends: a: address: %q, %s}`, i, addressOf(1, i), fields)
}

// inOneFile is a dimension that needs only more lines.
func inOneFile(head string, line func(i int) string) func(*testing.B, string, int) {
	return func(b *testing.B, dir string, count int) {
		writeDocument(b, dir, "layers/10/a.cue", head, repeated(count, line))
	}
}

// dimensions are the ways in which a repository grows. Each is written with a tenth of its count, and with all.
var dimensions = []struct {
	name  string
	tenth int
	write func(b *testing.B, dir string, count int)
}{
	{"1,000 host layers", 100, func(b *testing.B, dir string, count int) {
		writeSites(b, dir, count/2)
		for i := range count {
			line := []string{
				`gateways: "c%d-1": priority: 150`, `services: "c%d-s0": backends: b0: weight: 0`, `gateways: "c%d-1": labels: rack: "a"`, `defaults: weight: %d`,
			}[i%4]
			writeDocument(b, dir, fmt.Sprintf("hosts/c%d-%d/a.cue", i/2, i%2+1), fmt.Sprintf(line, i/2))
		}
	}},
	{"1,000 gateways in a unicast pool", 100, inOneFile(
		`clusters: c: {}, pools: p: {cluster: "c", addresses: "10.128.0.0/16", vrrp: unicast: true}`+"\n"+repeated(50, func(i int) string { return plainService(i, `pools: ["p"]`) }),
		func(i int) string {
			return fmt.Sprintf(`gateways: g%d: {cluster: "c", address: %q}`, i, addressOf(0, i))
		})},
	{"500 files beside 500 subdirectories", 50, func(b *testing.B, dir string, count int) {
		for i := range 2 * count {
			name := []string{"layers/10/f%d.cue", "layers/10/d%d/a.cue"}[i%2]
			writeDocument(b, dir, fmt.Sprintf(name, i), plainService(i, fmt.Sprintf("vip: %q", addressOf(200, i))))
		}
	}},
	{"a chain of 50,000 parents", 5000, inOneFile("clusters: c0: {}", func(i int) string { return fmt.Sprintf(`clusters: c%d: parent: "c%d"`, i+1, i) })},
	{"10,000 pools of one address", 1000, inOneFile(oneSite, func(i int) string {
		return fmt.Sprintf(`pools: p%d: {cluster: "c", addresses: %q, announce: "static"}, %s`, i, addressOf(64, i), plainService(i, fmt.Sprintf(`pools: ["p%d"]`, i)))
	})},
	{"a pool of 10,000 single addresses", 1000, func(b *testing.B, dir string, count int) {
		addresses := strings.Fields(repeated(count, func(i int) string { return addressOf(64, 2*i) }))
		head := fmt.Sprintf(`pools: single: {cluster: "c", addresses: %q, announce: "static"}`, strings.Join(addresses, ", "))
		inOneFile(oneSite+head, func(i int) string { return plainService(i, `pools: ["single"]`) })(b, dir, count)
	}},
	{"10,000 layers", 1000, func(b *testing.B, dir string, count int) {
		for i := range count {
			writeDocument(b, dir, fmt.Sprintf("layers/%05d/a.cue", i), plainService(i, fmt.Sprintf("vip: %q", addressOf(200, i))))
		}
	}},
	{"100,000 backends of one service", 10_000, inOneFile(plainService(0, `vip: "192.0.2.1"`), func(i int) string {
		return fmt.Sprintf(`services: s0: backends: b%d: address: %q`, i, addressOf(8, i))
	})},
	{"50,000 ports of one service", 5000, inOneFile(plainService(0, `vip: "192.0.2.1"`), func(i int) string {
		return fmt.Sprintf(`services: s0: ports: p%d: port: %d`, i, 1000+i)
	})},
	{"20,000 services in 100 groups", 2000, inOneFile(oneSite+`pools: v: {cluster: "c", addresses: "10.64.0.0/16"}`, func(i int) string {
		return fmt.Sprintf(`services: s%d: {pools: ["v"], group: "g%d"}`, i, i%100)
	})},
	{"20,000 services on one VIP", 2000, inOneFile(oneSite+plainService(0, `pools: ["p"]`), func(i int) string {
		return fmt.Sprintf(`services: t%d: {vipFrom: "s0", ports: p: port: %d}`, i, 1000+i)
	})},
	{"50,000 routes", 5000, inOneFile(oneSite+plainService(0, `pools: ["p"]`), func(i int) string {
		return fmt.Sprintf(`routes: r%d: {prefix: "%s/32", method: "nat"}`, i, addressOf(8, i))
	})},
}
