package gitsync

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestURLForms(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com/a/b.git":           "https||example.com||/a/b.git||.",
		"HTTPS://me:pw@example.com:8443/a#main": "https|me|example.com|8443|/a|main|.",
		"http://[2001:db8::1]:80/a#v1.0:lb/":    "http||2001:db8::1|80|/a|v1.0|lb",
		"https://example.com/a%20b#:/lb/prod":   "https||example.com||/a b||lb/prod",
		"https://example.com/a#HEAD":            "https||example.com||/a||.",
		"ssh://git@example.com:2222/a.git#x/y":  "ssh|git|example.com|2222|/a.git|x/y|.",
		"ssh://example.com/~/a.git":             "ssh||example.com||~/a.git||.",
		"git@example.com:a/b.git#main:lb":       "ssh|git|example.com||a/b.git|main|lb",
		"deploy@[2001:db8::1]:/srv/a.git":       "ssh|deploy|2001:db8::1||/srv/a.git||.",
		"file:///srv/a.git#refs/tags/v1":        "file||||/srv/a.git|refs/tags/v1|.",
		"file://localhost/srv/a":                "file||localhost||/srv/a||.",
	} {
		l, err := parseLocation(text)
		got := strings.Join([]string{l.scheme, l.user.Username(), l.host, l.port, l.path, l.ref, l.subdirectory}, "|")
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestBadURLsAreRefusedWithoutQuotingThem(t *testing.T) {
	for url, want := range map[string]string{
		"me:hunter2@example.com/a":                 "malformed git URL",
		"https:me:hunter2@example.com/a":           "malformed git URL",
		"https://me:hunter2@example.com":           "malformed git URL",
		"https://me:hunter2#x@example.com/a":       "percent-encode",
		"https://me:12/hunter2@example.com/a":      "percent-encode",
		"https://me:hunter2%@example.com/a":        "percent-encode",
		"https://example.com/a?token=hunter2":      `no "?" part`,
		"git://me:hunter2@example.com/a":           "unsupported kind",
		"ssh://me:hunter2@example.com/a":           "takes no password",
		"http://me:hunter2@example.com/a":          "in the clear",
		"https://me:hunter2@example.com/a#a..b":    "malformed ref",
		"https://me:hunter2@example.com/a#:../etc": "leaves the repository",
		"file://relative/path":                     "absolute path",
		"git@example.com:-a":                       "as an option",
	} {
		_, err := Open(url, Options{SSHKeyFile: "key"})
		wantPermanent(t, err, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%v shows the password", err)
		}
	}
}

func TestOpenChecksTheOptions(t *testing.T) {
	_, err := Open("git@example.com:a", Options{})
	wantPermanent(t, err, "ssh needs a key")
	_, err = Open("file:///a", Options{Timeout: -time.Second})
	wantPermanent(t, err, "negative")
	_, err = Open("http://example.com/a", Options{TokenFile: "token"})
	wantPermanent(t, err, "in the clear")

	repository := open(t, "http://me:hunter2@example.com/a#main:lb", Options{InsecureHTTP: true})
	if got := repository.String(); got != "http://example.com/a#main:lb" {
		t.Errorf("named %s", got)
	}
}

func FuzzParseLocation(f *testing.F) {
	for _, seed := range []string{"https://me:pw@example.com/a#main:lb", "git@[::1]:a", "file:///", "ssh://h/~a#:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parseLocation(text)
		if err != nil {
			return
		}
		shown, err := parseLocation(l.String())
		if _, hasPassword := shown.user.Password(); err != nil || hasPassword || shown.path != l.path || shown.ref != l.ref {
			t.Errorf("%q is shown as %q, which reads as %+v, %v", text, l, shown, err)
		}
	})
}
