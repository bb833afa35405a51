package vrrp

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPasswordFilesStayInTheirDirectory(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "vrrp")
	for _, name := range []string{"vrrp/pool", "vrrp-old/pool", "token", "store/inner/pool", "store/token"} {
		path := filepath.Join(top, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("secret\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// A mounted Kubernetes secret is made of links.
	if err := os.Symlink("../store/inner", filepath.Join(dir, "linked")); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"vrrp/pool": "", "vrrp/linked/pool": "",
		"token": "is outside", "vrrp/../token": "is outside", "vrrp-old/pool": "is outside", "absent": "is outside",
		"vrrp/linked/../token": "no such file", "vrrp": "not a regular file",
	} {
		if err := CheckPassword(dir, top+"/"+name); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestAPasswordFileIsReadAsPeopleSaveIt(t *testing.T) {
	dir := t.TempDir()
	want := authentication{kind: authPassword, password: [8]byte{'p', 'w'}}
	for _, content := range []string{"pw", "\ufeffpw\r\n", "\n \r\npw\nmore", "pw\rmore", " pw\t\n", "\xff\xfep\x00w\x00\r\x00\n\x00"} {
		path := filepath.Join(dir, "pool")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readPassword(dir, path); got[0] != want {
			t.Errorf("%q gives %q (%v)", content, got, err)
		}
	}
}
