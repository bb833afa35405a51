package gitsync

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
)

func loadKnownHosts(path string) (*knownhosts.HostKeyDB, error) {
	paths := []string{path}
	if path == "" {
		if paths = defaultKnownHosts(); len(paths) == 0 {
			return nil, errors.New("host keys are always checked, and there is no ~/.ssh/known_hosts: give a known hosts file")
		}
	}
	hosts, err := parseKnownHosts(paths)
	if err != nil {
		return nil, fmt.Errorf("cannot read the known hosts (%w): give a file as ssh-keyscan writes it", err)
	}
	return hosts, nil
}

// parseKnownHosts gives the library a plain copy of any file that needs one. It
// reads only paths, and would skip a line, even a revocation, over a stray byte.
func parseKnownHosts(paths []string) (*knownhosts.HostKeyDB, error) {
	var readable, renames []string
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		text := textfile.Plain(data)
		if text == string(data) {
			readable = append(readable, path)
			continue
		}
		file, err := os.CreateTemp("", "known-hosts-")
		if err != nil {
			return nil, err
		}
		defer os.Remove(file.Name())
		_, err = file.WriteString(text)
		if err := cmp.Or(err, file.Close()); err != nil {
			return nil, err
		}
		readable, renames = append(readable, file.Name()), append(renames, file.Name(), path)
	}
	hosts, err := knownhosts.NewDB(readable...)
	if err != nil {
		return nil, errors.New(strings.NewReplacer(renames...).Replace(err.Error()))
	}
	return hosts, nil
}

func defaultKnownHosts() []string {
	paths := []string{"/etc/ssh/ssh_known_hosts"}
	if home, err := os.UserHomeDir(); err == nil {
		paths = append(paths, filepath.Join(home, ".ssh", "known_hosts"))
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

func checkHostKey(hosts *knownhosts.HostKeyDB) ssh.HostKeyCallback {
	check := hosts.HostKeyCallback()
	return func(host string, address net.Addr, key ssh.PublicKey) error {
		err := check(host, address, key)
		offered := key.Type() + " " + ssh.FingerprintSHA256(key)
		switch {
		case err == nil:
			return nil
		case knownhosts.IsHostUnknown(err):
			return errorOf(errPermanent, "%s is not a known host: verify its key (%s), then add it to the known hosts file", host, offered)
		case knownhosts.IsHostKeyChanged(err):
			return errorOf(errPermanent, "the host key of %s has changed (now %s): find out why before you update the known hosts file", host, offered)
		}
		return errorOf(errPermanent, "the host key of %s is refused (%v): check the known hosts file", host, err)
	}
}
