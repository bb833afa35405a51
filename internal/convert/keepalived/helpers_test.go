package keepalived

import (
	"fmt"
	"io/fs"
	"path"
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
)

// included is what the tests' configurations can include.
var included = fstest.MapFS{
	"conf.d/a.conf":   {Data: []byte("real_server 10.0.0.1 80 { }\ninclude deeper/*\n")},
	"conf.d/b.conf":   {Data: []byte("real_server 10.0.0.2 80 { }\n")},
	"conf.d/deeper/c": {Data: []byte("real_server 10.0.0.3 80 {\nnotify_up x\n}\n")},
	"loop.conf":       {Data: []byte("\ninclude loop.conf\n")},
}

func includeFixture(from, pattern string) ([]draft.File, error) {
	names, err := fs.Glob(included, path.Join(path.Dir(from), pattern))
	var files []draft.File
	for _, name := range names {
		if file := included[name]; file != nil {
			files = append(files, draft.NewFile(name, file.Data))
		}
	}
	return files, err
}

// runSite imports files that are named 1.conf, 2.conf and so on.
func runSite(t testing.TB, gateways []string, texts ...string) *importtest.Result {
	t.Helper()
	options := Options{Cluster: "site", PasswordDir: "/etc/vipsmith", Include: includeFixture}
	for _, text := range gateways {
		gateway, err := ParseGateway(text)
		if err != nil {
			t.Fatal(err)
		}
		options.Gateways = append(options.Gateways, gateway)
	}
	files := make([]draft.File, len(texts))
	for i, text := range texts {
		files[i] = draft.NewFile(fmt.Sprintf("%d.conf", i+1), []byte(text))
	}
	return importtest.Run(t, func(report *draft.Report) *draft.Node { return Import(files, options, report) })
}

var (
	oneGateway  = []string{"a=192.0.2.2"}
	twoGateways = []string{"a=192.0.2.2", "b=192.0.2.3"}
)

func run(t testing.TB, text string) *importtest.Result {
	t.Helper()
	return runSite(t, oneGateway, text)
}

// inVirtual and inReal start their text on line 2, as inInstance does.
func inVirtual(text string) string {
	return "virtual_server 192.0.2.10 80 { protocol TCP\n" + text + "\n}\n"
}

func inReal(text string) string {
	return "virtual_server 192.0.2.10 80 { real_server 10.0.0.1 8080 {\n" + text + "\n}\nprotocol TCP\n}\n"
}

func inInstance(vrid int, vips, text string) string {
	return fmt.Sprintf("vrrp_instance VI_%d { interface eth0\n%s\nvirtual_router_id %d\nvirtual_ipaddress {\n%s\n}\n}\n", vrid, text, vrid, vips)
}
