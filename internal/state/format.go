package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
)

// formatVersion is the version of every file in the directory.
const formatVersion = 1

var (
	// ErrDamaged marks a file that does not hold what was written to it.
	ErrDamaged = errors.New("it is damaged")
	// ErrNewer marks a file of a later release, which must be left as it is.
	ErrNewer = errors.New("a newer vipsmith wrote it")
)

// The checksum catches damage that still parses, such as one flipped digit in
// the address of a service that we would then think ours.
type envelope struct {
	Version  int             `json:"version"`
	Checksum string          `json:"sha256"`
	Data     json.RawMessage `json:"data"`
}

func checksumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func encode(value any) (content []byte, checksum string, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, "", err
	}
	checksum = checksumOf(data)
	return fmt.Appendf(nil, "{\"version\":%d,\"sha256\":%q,\"data\":%s}\n", formatVersion, checksum, data), checksum, nil
}

func decode(content []byte, value any) error {
	var e envelope
	err := json.Unmarshal(content, &e)
	switch {
	case e.Version > formatVersion:
		return fmt.Errorf("%w, in format version %d, and this one reads up to %d: upgrade vipsmith", ErrNewer, e.Version, formatVersion)
	case err != nil:
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	case e.Version < 1 || e.Checksum != checksumOf(e.Data):
		return fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	if err := json.Unmarshal(e.Data, value); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}
