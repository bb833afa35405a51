package gitsync

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/crypto/ssh"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
)

// An sshKeyFile is parsed again only when its content changes: for an RSA key,
// that costs more than the rest of a poll.
type sshKeyFile struct {
	path    string
	content []byte
	key     ssh.Signer
}

func (f *sshKeyFile) load() (ssh.Signer, error) {
	content, err := os.ReadFile(f.path)
	if err != nil {
		// The path is left out, because people put the key itself there.
		return nil, fmt.Errorf("cannot read the ssh key file (%w): give the path of a private key", errors.Unwrap(err))
	}
	if f.key != nil && bytes.Equal(content, f.content) {
		return f.key, nil
	}
	key, err := ssh.ParsePrivateKey(textfile.PEM(content))
	if _, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		return nil, fmt.Errorf("%s has a passphrase: use a deploy key without one", f.path)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not an ssh private key (%w): give the private half, not the .pub file", f.path, err)
	}
	f.content, f.key = content, key
	return key, nil
}
