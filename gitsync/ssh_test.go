package gitsync

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func run(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(program, arguments...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(output)
}

// sshKeygen returns the path of a new private key, with the public one beside it.
func sshKeygen(t *testing.T, kind, passphrase string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	run(t, "ssh-keygen", "-q", "-t", kind, "-a", "1", "-N", passphrase, "-C", "test@example.com", "-f", path)
	return path
}

func TestHostKeyIsChecked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overSSH)
	repository, path := f.open(""), f.options.KnownHostsFile
	known := read(t, path)
	host, key, _ := strings.Cut(known, " ")
	otherKind := host + " " + read(t, sshKeygen(t, "ecdsa", "")+".pub")
	run(t, "ssh-keygen", "-H", "-f", path)

	for _, content := range append(asSavedOnWindows(known), read(t, path), "# comment\n\n"+otherKind+known) {
		write(t, path, content)
		wantFetch(t, repository, f.first, "first")
	}
	for content, want := range map[string]string{
		"":                   "is not a known host",
		"example.com " + key: "is not a known host",
		host + " " + read(t, sshKeygen(t, "ed25519", "")+".pub"): "has changed",
		otherKind:                         "a key that the server still uses",
		"\ufeff@revoked * " + key + known: "revoked",
		"not a key\r\n":                   path,
	} {
		write(t, path, content)
		wantPermanent(t, fetchError(t, repository), want)
	}
}

func TestKnownHostsDefaultToTheHomeDirectory(t *testing.T) {
	f := newFixture(t, overSSH)
	home := t.TempDir()
	t.Setenv("HOME", home)
	f.options.KnownHostsFile = ""
	repository := f.open("")
	wantPermanent(t, fetchError(t, repository), "known hosts file")

	must(t, os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
	must(t, os.Rename(f.server.KnownHostsFile, filepath.Join(home, ".ssh", "known_hosts")))
	wantFetch(t, repository, f.first, "first")
}

func TestSSHKeysAndPaths(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overSSH)
	wantPermanent(t, fetchError(t, f.open("'s")), `no such repository: git-upload-pack '/topology.git'\''s'`)

	repository, path := f.open(""), f.options.SSHKeyFile
	for _, content := range asSavedOnWindows(read(t, path)) {
		write(t, path, content)
		wantFetch(t, repository, f.first, "first")
	}
	stranger := sshKeygen(t, "ed25519", "")
	for file, want := range map[string]string{
		stranger: "refused the key SHA256:", stranger + ".pub": "not the .pub file", sshKeygen(t, "ed25519", "passphrase"): "has a passphrase",
	} {
		write(t, path, read(t, file))
		wantPermanent(t, fetchError(t, repository), want)
	}
}
