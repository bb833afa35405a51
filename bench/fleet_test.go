//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/schema"
)

const backendsPerService = 10

// A fleet is generated work: TCP services with 10 NAT backends each, all on one host.
type fleet struct {
	services, perFile, filesPerDirectory int
	// weight is that of the first backend of the middle service. The others have 10.
	weight int
	// helper makes each file use a reference, so that it is not plain data.
	helper bool
}

var standardFleet = fleet{services: 5000, perFile: 50, filesPerDirectory: 1, weight: 10}

func vipOf(service int) string { return fmt.Sprintf("10.200.%d.%d", service/250, service%250+1) }

func backendOf(service, backend int) string {
	return fmt.Sprintf("10.%d.%d.%d", 100+backend, service/250, service%250+1)
}

func (f fleet) weightOf(service, backend int) int {
	if service == f.services/2 && backend == 0 {
		return f.weight
	}
	return 10
}

// document returns the file that starts with a service.
func (f fleet) document(first int) (name, content string) {
	var text strings.Builder
	text.WriteString("package topology\n")
	port := "8080"
	if f.helper {
		port = "_port"
		text.WriteString("\n_port: 8080\n")
	}
	for i := first; i < min(first+f.perFile, f.services); i++ {
		fmt.Fprintf(&text, "\nservices: s%d: {\n\tvip: %q\n\tports: http: {port: 80, targetPort: %s}\n\tbackends: {\n", i, vipOf(i), port)
		for b := range backendsPerService {
			fmt.Fprintf(&text, "\t\tb%d: {address: %q, weight: %d}\n", b, backendOf(i, b), f.weightOf(i, b))
		}
		text.WriteString("\t}\n}\n")
	}
	file := first / f.perFile
	return fmt.Sprintf("layers/10-base/d%d/f%d.cue", file/f.filesPerDirectory, file), text.String()
}

func (f fleet) write(b *testing.B, dir string) {
	writeSchema(b, dir)
	for first := 0; first < f.services; first += f.perFile {
		name, content := f.document(first)
		writeFile(b, dir, name, content)
	}
}

// reweigh changes one weight.
func (f *fleet) reweigh(b *testing.B, dir string) {
	f.weight++
	name, content := f.document(f.services / 2 / f.perFile * f.perFile)
	writeFile(b, dir, name, content)
}

// keepalived returns the same table as a keepalived configuration, with no checks.
func (f fleet) keepalived() string {
	var text strings.Builder
	for i := range f.services {
		fmt.Fprintf(&text, "virtual_server %s 80 {\n lb_algo wlc\n lb_kind NAT\n protocol TCP\n", vipOf(i))
		for b := range backendsPerService {
			fmt.Fprintf(&text, " real_server %s 8080 {\n  weight %d\n }\n", backendOf(i, b), f.weightOf(i, b))
		}
		text.WriteString("}\n")
	}
	return text.String()
}

// writeSites writes clusters in a tree, each with two gateways, a pool and ten services.
func writeSites(b *testing.B, dir string, clusters int) {
	writeSchema(b, dir)
	for c := range clusters {
		var text strings.Builder
		fmt.Fprintf(&text, "package topology\nclusters: c%d: {}\n", c)
		if c > 0 {
			fmt.Fprintf(&text, "clusters: c%d: parent: \"c%d\"\n", c, (c-1)/10)
		}
		subnet := fmt.Sprintf("10.%d.%d", 20+c/250, c%250)
		for g := 1; g <= 2; g++ {
			fmt.Fprintf(&text, "gateways: \"c%d-%d\": {cluster: \"c%[1]d\", address: \"%[3]s.%[2]d\"}\n", c, g, subnet)
		}
		fmt.Fprintf(&text, "pools: c%d: {cluster: \"c%[1]d\", addresses: \"%s.128/25\"}\n", c, subnet)
		for s := range 10 {
			fmt.Fprintf(&text, "services: \"c%d-s%d\": {pools: [\"c%[1]d\"], ports: http: port: 80, backends: {\n", c, s)
			for n := range backendsPerService {
				fmt.Fprintf(&text, "b%d: address: \"%s.%d\"\n", n, subnet, 10+10*s+n)
			}
			text.WriteString("}}\n")
		}
		writeFile(b, dir, fmt.Sprintf("layers/10-base/d%d/c%d.cue", c/5, c), text.String())
	}
}

func writeSchema(b *testing.B, dir string) {
	writeFile(b, dir, schema.FileName, string(schema.File()))
	writeFile(b, dir, schema.ModuleFile, string(schema.Module()))
}

func writeFile(b *testing.B, dir, name, content string) {
	b.Helper()
	path := filepath.Join(dir, name)
	succeed(b, os.MkdirAll(filepath.Dir(path), 0o755))
	succeed(b, os.WriteFile(path, []byte(content), 0o644))
}

func succeed(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// variants are the ways in which people lay the standard fleet out.
var variants = []struct {
	name string
	fleet
}{
	{"50 to a directory", standardFleet},
	{"with references", fleet{services: 5000, perFile: 50, filesPerDirectory: 1, weight: 10, helper: true}},
	{"one directory", fleet{services: 5000, perFile: 50, filesPerDirectory: 100, weight: 10}},
	{"one file", fleet{services: 5000, perFile: 5000, filesPerDirectory: 1, weight: 10}},
	{"one file with references", fleet{services: 5000, perFile: 5000, filesPerDirectory: 1, weight: 10, helper: true}},
}
