package gitsync

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func (f *fixture) trusting(keys string) *Repository {
	f.t.Helper()
	f.options.TrustedKeys = []string{gittest.TempFile(f.t, keys)}
	return f.open("")
}

func wantUntrusted(t *testing.T, repository *Repository, commit, reason string) {
	t.Helper()
	err := fetchError(t, repository)
	wantPermanent(t, err, reason)
	if untrusted, ok := errors.AsType[*UntrustedError](err); !ok || untrusted.Commit != commit {
		t.Errorf("%v does not reject %s", err, commit)
	}
}

// moveSignature puts the last commit's signature on a commit with another message.
func (f *fixture) moveSignature() string {
	altered := gittest.TempFile(f.t, f.Git("cat-file", "commit", "HEAD")+" altered\n")
	commit := f.Git("hash-object", "-t", "commit", "-w", altered)
	f.SetBranch("main", commit)
	return commit
}

func TestSSHSignatures(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, overHTTP)
			f.Git("config", "gpg.format", "ssh")
			key, stranger := sshKeygen(t, kind, ""), sshKeygen(t, "ed25519", "")
			repository := f.trusting("test@example.com " + read(t, key+".pub"))

			wantUntrusted(t, repository, f.first, "it is not signed")
			byStranger := f.change("stranger", "-S"+stranger)
			wantUntrusted(t, repository, byStranger, "is not trusted")
			signed := f.change("signed", "-S"+key)
			wantFetch(t, repository, signed, "signed")
			wantFetch(t, open(t, f.URL(), Options{TrustedKeys: []string{key + ".pub"}}), signed, "signed")
			wantUntrusted(t, repository, f.moveSignature(), "signature is not valid")

			f.SetBranch("main", signed)
			write(t, f.options.TrustedKeys[0], "other@example.com "+read(t, stranger+".pub"))
			wantUntrusted(t, repository, signed, "is not trusted")
			must(t, os.Remove(f.options.TrustedKeys[0]))
			wantPermanent(t, fetchError(t, repository), "cannot read the trusted keys")
		})
	}
}

func TestAllowedSigners(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	f.Git("config", "gpg.format", "ssh")
	key := sshKeygen(t, "ed25519", "")
	public, other := read(t, key+".pub"), "other@example.com "+read(t, sshKeygen(t, "ed25519", "")+".pub")
	signed := f.change("signed", "-S"+key)

	for _, keys := range append(asSavedOnWindows("# team\n\n"+other+"test@example.com "+public),
		`"a b,*@example.com" `+public,
		`a namespaces="file,g*",valid-after="20200101",valid-before="29990101120000Z" `+public,
	) {
		wantFetch(t, f.trusting(keys), signed, "signed")
	}
	for option, reason := range map[string]string{
		`namespaces="file"`: "is not trusted", `namespaces="*,!git"`: "is not trusted",
		`valid-before="20200101Z"`: "expired on 2020-01-01", `valid-after="29990101Z"`: "not valid until 2999",
	} {
		wantUntrusted(t, f.trusting(other+"a "+option+" "+public), signed, reason)
	}
	for keys, want := range map[string]string{
		"":                                       "holds no key",
		"# nobody yet\n":                         "holds no key",
		other + "a ssh-ed25519\n":                ":2: not a trusted key",
		read(t, key):                             ":1: this is a private key",
		"a cert-authority " + public:             `:1: the option "cert-authority" is not supported`,
		`a valid-before="2020-01" ` + public:     ":1: malformed time",
		pgpKeyHeader + "\n":                      ":1: this PGP key has no end",
		pgpKeyHeader + "\n\nAA\n" + pgpKeyFooter: "malformed PGP key",
	} {
		_, err := Open(f.URL(), Options{TrustedKeys: []string{gittest.TempFile(t, keys)}})
		wantPermanent(t, err, want)
	}
}

func TestOnlyASignedTrailerCounts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	f.Git("config", "gpg.format", "ssh")
	key := sshKeygen(t, "ed25519", "")
	repository := f.trusting("test@example.com " + read(t, key+".pub"))

	f.Commit(withTrailer)
	f.Commit("signed", "-S"+key)
	wantTrailer(t, repository, f.first, false)
	f.Commit(withTrailer, "-S"+key)
	wantTrailer(t, repository, f.first, true)
}

// startGPG gives gpg a home of its own, and returns it.
func startGPG(t *testing.T) string {
	home, err := os.MkdirTemp("", "gpg") //nolint:usetesting // the agent's socket needs a short path
	must(t, err)
	t.Setenv("GNUPGHOME", home)
	t.Cleanup(func() {
		run(t, "gpgconf", "--homedir", home, "--kill", "gpg-agent")
		must(t, os.RemoveAll(home))
	})
	return home
}

func gpg(t *testing.T, arguments ...string) string {
	t.Helper()
	return run(t, "gpg", append([]string{"--batch", "--pinentry-mode=loopback", "--passphrase="}, arguments...)...)
}

// gpgKeygen returns the fingerprint of a key that was made in 2020.
func gpgKeygen(t *testing.T, name, algorithm, usage string) string {
	t.Helper()
	status := gpg(t, "--status-fd=1", "--faked-system-time=20200101T000000", "--quick-generate-key", name+"@example.com", algorithm, usage, "never")
	return regexp.MustCompile(`KEY_CREATED . (\w+)`).FindStringSubmatch(status)[1]
}

func TestPGPSignatures(t *testing.T) {
	home := startGPG(t)
	f := newFixture(t, inPlace)
	export := func(keys ...string) string { return gpg(t, append([]string{"--armor", "--export"}, keys...)...) }
	key, withSubkey := gpgKeygen(t, "first", "ed25519", "sign"), gpgKeygen(t, "second", "ed25519", "cert")
	gpg(t, "--quick-add-key", withSubkey, "rsa2048", "sign", "never")

	bySubkey := f.change("subkey", "-S"+withSubkey)
	wantUntrusted(t, f.trusting(export(key)), bySubkey, "its PGP key is not trusted")
	mixed := export(key) + "test@example.com " + read(t, sshKeygen(t, "ed25519", "")+".pub") + export(withSubkey)
	for _, keys := range append(asSavedOnWindows(mixed), export(key, withSubkey), gpg(t, "--export")) {
		wantFetch(t, f.trusting(keys), bySubkey, "subkey")
	}

	signed := f.change("signed", "-S"+key)
	valid := export(key)
	wantFetch(t, f.trusting(valid), signed, "signed")
	wantUntrusted(t, f.trusting(valid), f.moveSignature(), "signature is not valid")
	f.SetBranch("main", signed)

	gpg(t, "--faked-system-time=20200102T000000", "--quick-set-expire", key, "1d")
	wantUntrusted(t, f.trusting(export(key)), signed, "expired")

	// gpg disarms the revocation that it prepares with a colon.
	revocation := read(t, filepath.Join(home, "openpgp-revocs.d", key+".rev"))
	gpg(t, "--import", gittest.TempFile(t, strings.Replace(revocation, ":-----BEGIN", "-----BEGIN", 1)))
	wantUntrusted(t, f.trusting(export(key)), signed, "revoked")
	wantUntrusted(t, f.trusting(valid+export(key)), signed, "revoked")
}
