package access

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func TestTokenFilesAreReadAsPeopleSaveThem(t *testing.T) {
	for _, content := range []string{"a\nb", "# a comment\na # alice\n#oldtoken\n  # more\nb", "\ufeffa\r\nb\r\n", " a \n\n\tb\n", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		if tokens, err := ReadTokens(gittest.TempFile(t, content)); err != nil || !slices.Equal(tokens, []string{"a", "b"}) {
			t.Errorf("%q: got %q, %v", content, tokens, err)
		}
	}
	for content, want := range map[string]string{" \n": "holds no token", "#s3cret": "holds no token", "a\nBearer s3cret": ":2: a token is"} {
		if _, err := ReadTokens(gittest.TempFile(t, content)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestOnlyAListedTokenPasses(t *testing.T) {
	file := gittest.TempFile(t, "one\n\ntwo\n")
	handler := RequireToken(file, http.NotFoundHandler(), http.HandlerFunc(Challenge))
	passes := func(authorization string) bool {
		request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", authorization)
		handler.ServeHTTP(response, request)
		return response.Code != http.StatusUnauthorized
	}
	for authorization, want := range map[string]bool{
		"Bearer one": true, "bearer two": true, "Basic YW55OnR3bw==": true, // any:two
		"": false, "Bearer ": false, "Bearer on": false, "one": false, "Basic b25lOg==": false, // one:
	} {
		if passes(authorization) != want {
			t.Errorf("%q: want %t", authorization, want)
		}
	}
	if err := os.Truncate(file, 0); err != nil || passes("") || passes("Bearer one") {
		t.Errorf("an empty file admits someone: %v", err)
	}
}

func TestARenewalTakesEffectOnceItIsWhole(t *testing.T) {
	cert, key := gittest.SelfSigned(t)
	newCert, newKey := gittest.SelfSigned(t)
	old, _ := readKeyPair(cert, key)
	config := ServerTLS(cert, key)
	for _, step := range []struct {
		from, to string
		isOld    bool
	}{{newCert, cert, true}, {newKey, key, false}} {
		if err := os.Rename(step.from, step.to); err != nil {
			t.Fatal(err)
		}
		if served, err := config.GetCertificate(nil); err != nil || bytes.Equal(served.Certificate[0], old.Certificate[0]) != step.isOld {
			t.Errorf("want the old certificate: %t; error %v", step.isOld, err)
		}
	}
}

func TestAnIndentedCertificateIsRead(t *testing.T) {
	indent := func(path string) string {
		content, _ := os.ReadFile(path)
		return gittest.TempFile(t, "    "+strings.ReplaceAll(string(content), "\n", " \r\n    "))
	}
	cert, key := gittest.SelfSigned(t)
	if err := CheckKeyPair(indent(cert), indent(key)); err != nil {
		t.Error(err)
	}
	if _, err := ClientTLS(indent(cert)); err != nil {
		t.Error(err)
	}
}
