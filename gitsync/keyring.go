package gitsync

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	pgpKeyHeader       = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	pgpKeyFooter       = "-----END PGP PUBLIC KEY BLOCK-----"
	pgpSignatureHeader = "-----BEGIN PGP SIGNATURE-----"
	sshSignatureHeader = "-----BEGIN SSH SIGNATURE-----"
)

// A keyring holds the trusted keys. Only the nil keyring, for which no file
// was named, accepts every commit.
type keyring struct {
	pgp openpgp.EntityList
	ssh []allowedSigner
}

func loadKeyring(paths []string) (keys *keyring, err error) {
	if len(paths) > 0 {
		keys = new(keyring)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the trusted keys: %w", err)
		}
		before := len(keys.pgp) + len(keys.ssh)
		if err := keys.add(path, string(trimByteOrderMark(data))); err != nil {
			return nil, err
		}
		if len(keys.pgp)+len(keys.ssh) == before {
			return nil, fmt.Errorf("%s holds no key that may sign commits: add armored PGP public keys or SSH allowed signers", path)
		}
	}
	return keys, nil
}

// add reads any mix of PGP blocks, allowed signers and comments.
func (k *keyring) add(path, text string) error {
	lines := strings.Split(text, "\n")
	blockStart := -1
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
		var err error
		switch line := lines[i]; {
		case blockStart >= 0 && line == pgpKeyFooter:
			err = k.addPGP(strings.Join(lines[blockStart:i+1], "\n"))
			blockStart = -1
		case blockStart >= 0 || line == "" || line[0] == '#':
		case line == pgpKeyHeader:
			blockStart = i
		default:
			err = k.addSSH(line)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	if blockStart >= 0 {
		return fmt.Errorf("%s:%d: this PGP key has no end: export it again", path, blockStart+1)
	}
	return nil
}

func (k *keyring) addPGP(block string) error {
	entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(block))
	if err != nil {
		return fmt.Errorf(`malformed PGP key (%w): write it with "gpg --armor --export"`, err)
	}
	k.pgp = append(k.pgp, entities...)
	return nil
}

// verify judges a key's validity by the clock, not by the commit's date, which the signer chooses.
func (k *keyring) verify(commit *object.Commit) error {
	if k == nil {
		return nil
	}
	signature := commit.PGPSignature
	if signature == "" {
		return errors.New("it is not signed")
	}
	unsigned := new(plumbing.MemoryObject)
	if err := commit.EncodeWithoutSignature(unsigned); err != nil {
		return err
	}
	payload, err := unsigned.Reader()
	switch {
	case err != nil:
		return err
	case strings.Count(signature, "-----BEGIN ") > 1:
		return errors.New("it has more than one signature")
	case strings.HasPrefix(signature, sshSignatureHeader):
		return k.verifySSH(payload, signature, time.Now())
	case strings.HasPrefix(signature, pgpSignatureHeader):
		return k.verifyPGP(payload, signature)
	}
	return errors.New("its signature is neither PGP nor SSH")
}

func (k *keyring) verifyPGP(payload io.Reader, signature string) error {
	_, err := openpgp.CheckArmoredDetachedSignature(k.pgp, payload, strings.NewReader(signature), nil)
	if errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return errors.New("its PGP key is not trusted")
	} else if err != nil {
		return fmt.Errorf("its PGP signature is not valid (%w)", err)
	}
	return nil
}
