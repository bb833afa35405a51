package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// formatVersion is the version of every file in the directory.
// Version 1 had no plan that builds on another, and hashed each plan as one text.
const formatVersion = 2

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
	if plan, is := value.(*packedPlan); is {
		data = slices.Concat(data[:len(data)-len("}")], []byte(tableField), plan.text, []byte(`"}`))
	}
	checksum = checksumOf(data)
	head := fmt.Appendf(nil, `{"version":%d,"sha256":%q,"data":`, formatVersion, checksum)
	return slices.Concat(head, data, []byte("}\n")), checksum, nil
}

// unwrap takes a file apart without parsing its data, if it is laid out as encode does it.
func unwrap(content []byte) (e envelope, err error) {
	head, rest, _ := bytes.Cut(content, []byte(`,"data":`))
	data, ends := bytes.CutSuffix(rest, []byte("}\n"))
	if ends && json.Unmarshal(append(bytes.Clone(head), '}'), &e) == nil && e.Version <= formatVersion {
		e.Data = data
		return e, nil
	}
	err = json.Unmarshal(content, &e)
	return e, err
}

// decode returns the envelope of what it has read.
func decode(content []byte, value any) (envelope, error) {
	e, err := unwrap(content)
	switch {
	case e.Version > formatVersion:
		return e, fmt.Errorf("%w, in format version %d, and this one reads up to %d: upgrade vipsmith", ErrNewer, e.Version, formatVersion)
	case err != nil:
		return e, fmt.Errorf("%w: %w", ErrDamaged, err)
	case e.Version < 1 || e.Checksum != checksumOf(e.Data):
		return e, fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	if plan, is := value.(*packedPlan); is && e.Version > 1 {
		return e, decodePlan(e.Data, plan)
	}
	if err := json.Unmarshal(e.Data, value); err != nil {
		return e, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return e, nil
}

// decodePlan refuses a field that it does not know, since to serve without it would be to serve another plan.
func decodePlan(data []byte, plan *packedPlan) error {
	head, text, _ := bytes.Cut(data, []byte(tableField))
	plan.text = bytes.TrimSuffix(text, []byte(`"}`))
	decoder := json.NewDecoder(io.MultiReader(bytes.NewReader(head), strings.NewReader("}")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(plan); err != nil {
		return fmt.Errorf("%w, with something that this one lacks (%w): upgrade vipsmith", ErrNewer, err)
	}
	return nil
}
