package schema

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnImportNeverReachesARegistry(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		t.Errorf("the registry was asked for %s", request.URL)
	}))
	defer registry.Close()
	t.Setenv("CUE_REGISTRY", registry.Listener.Addr().String()+"+insecure")

	result := Evaluate(Files{
		ModuleFile: append(Module(), `deps: "example.com/shared@v0": v: "v0.1.0"`...),
		"l/a.cue":  []byte("package topology\nimport \"example.com/shared\"\nservices: shared.services"),
	}, "l")
	if !result.Partial || !strings.Contains(result.Diagnostics.String(), errNoRegistry.Error()) {
		t.Errorf("partial is %t, with:\n%s", result.Partial, result.Diagnostics)
	}
}

func TestEmbedCannotReadTheDisk(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.WriteFile("secret.txt", []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	absolute := filepath.ToSlash(dir)
	for _, test := range []struct{ dir, file string }{{".", "secret.txt"}, {".", absolute + "/secret.txt"}, {strings.TrimPrefix(absolute, "/"), "secret.txt"}} {
		document := "@extern(embed)\npackage topology\ntext: _ @embed(file=\"" + test.file + "\", type=text)"
		result := Evaluate(Files{strings.TrimPrefix(test.dir+"/a.cue", "./"): []byte(document)}, test.dir)
		if text := result.Values.Field("text"); !result.Diagnostics.HasErrors() || (text != nil && text.Text != "") {
			t.Errorf("%v: embedded %v, with:\n%s", test, text, result.Diagnostics)
		}
	}
}

func TestADefinitionHoldsEvenWhereVipsmithWouldNotLook(t *testing.T) {
	result := Evaluate(Files{"l/a.cue": []byte("package topology\nservices: web: quorum: #VRID & 256")}, "l")
	if found := result.Diagnostics.String(); !strings.Contains(found, "l/a.cue:2:") || !strings.Contains(found, "out of bound <=255") {
		t.Errorf("found:\n%s", found)
	}
}

func TestModulePath(t *testing.T) {
	for file, want := range map[string]string{
		string(Module()):                 "vipsmith.example/topology",
		`"module": "example.com/a/b@v1"`: "example.com/a/b",
		`module: `:                       "",
		`language: version: "v0.16.0"`:   "",
	} {
		if got := ModulePath([]byte(file)); got != want {
			t.Errorf("ModulePath(%q) = %q, want %q", file, got, want)
		}
	}
}
