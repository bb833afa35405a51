package alloc

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
	"github.com/vipsmith/vipsmith/topology"
)

const runLock = `run "vipsmith lock", and commit the result`

const maxEntries = 500_000

// Parse reads a lock file. It reports only what makes the whole file unusable,
// and then returns no lock. Verify reports damaged lines and conflict markers,
// and Update repairs them.
func Parse(content []byte) (*Lock, topology.Diagnostics) {
	var p parser
	text := textfile.Plain(content)
	if strings.ContainsRune(text, 0) {
		p.fatal.Errorf(topology.StartOf(FileName), "the lock is not UTF-8 text").Fix("save it as UTF-8, or restore it from git")
		return nil, p.fatal
	}
	p.at = topology.Position{File: FileName, Column: 1}
	for line := range strings.Lines(text) {
		p.at.Line++
		p.readLine(line)
		if len(p.lock.entries) > maxEntries {
			p.fatal.Errorf(p.at, "the lock has more than %d entries", maxEntries).Fix("restore it from git, or split the fleet into several repositories")
			break
		}
	}
	if len(p.fatal) > 0 {
		return nil, p.fatal
	}
	if !p.versioned && len(p.lock.entries) > 0 {
		p.lock.damage.Errorf(topology.StartOf(FileName), "the lock has no version line").Fix(runLock)
	}
	return &p.lock, nil
}

type parser struct {
	lock      Lock
	fatal     topology.Diagnostics
	at        topology.Position
	versioned bool
	// markerWidth is that of the open conflict's markers, and otherwise zero.
	markerWidth int
	// inAncestor is set inside the part of a diff3 conflict that both sides replaced.
	inAncestor bool
}

func (p *parser) readLine(line string) {
	line, remark, _ := strings.Cut(line, "#")
	words := strings.Fields(line)
	switch {
	case len(words) == 0:
		p.readRemark(strings.Fields(remark))
	case isConflictMarker(words[0]):
		p.readMarker(words[0])
	case p.inAncestor:
	case isVersionLine(words):
		p.readVersion(words[1])
	default:
		e, err := parseEntry(words)
		if err != nil {
			p.lock.damage.Errorf(p.at, "this line of the lock is invalid: %v", err).Fix(runLock)
		}
		if e != nil {
			e.line, e.removed = p.at.Line, e.isReleased() && strings.TrimSpace(remark) == removedRemark
			p.lock.entries = append(p.lock.entries, e)
		}
	}
}

func (p *parser) readRemark(words []string) {
	if len(words) != 4 || words[0] != freedRemark || p.inAncestor || len(p.lock.freed) >= maxEntries {
		return
	}
	if v, err := parseValue(words[2], words[3]); err == nil && checkNames(words[1]) == nil {
		p.lock.freed = append(p.lock.freed, slot{words[1], v})
	}
}

// readMarker passes over the wider markers of a conflict within the ancestor.
func (p *parser) readMarker(marker string) {
	if p.markerWidth == 0 {
		p.markerWidth = len(marker)
		p.lock.damage.Errorf(p.at, "the lock has a merge conflict").Fix(`run "vipsmith lock --base BRANCH" with the branch whose values are in use`)
	}
	if len(marker) > p.markerWidth {
		return
	}
	p.inAncestor = marker[0] == '|'
	if marker[0] == '>' {
		p.markerWidth = 0
	}
}

// A segment may be called "version" too.
func isVersionLine(words []string) bool {
	return len(words) > 1 && strings.EqualFold(words[0], "version") && (len(words) == 2 || unicode.IsDigit(rune(words[1][0])))
}

func isConflictMarker(word string) bool {
	return len(word) >= 7 && strings.ContainsAny(word[:1], "<|=>") && strings.Trim(word, word[:1]) == ""
}

func (p *parser) readVersion(text string) {
	p.versioned = true
	switch version, err := strconv.Atoi(text); {
	case err != nil || version < 1:
		p.fatal.Errorf(p.at, "the lock's version, %.40q, is unknown", text).Fix("upgrade vipsmith, or restore the file from git")
	case version > formatVersion:
		p.fatal.Errorf(p.at, "the lock has format version %d, and this vipsmith reads up to %d", version, formatVersion).Fix("upgrade vipsmith")
	}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// parseEntry returns an entry beside its error if the value and the owners can
// still be read, so that a stray word moves nothing.
func parseEntry(words []string) (*entry, error) {
	if len(words) < 3 {
		return nil, errors.New("expected a segment, a kind and a value")
	}
	e := &entry{slot: slot{segment: words[0]}}
	if err := checkNames(e.segment); err != nil {
		return nil, err
	}
	var err error
	if e.value, err = parseValue(words[1], words[2]); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, word := range words[3:] {
		key, text, _ := strings.Cut(word, "=")
		trial := *e
		if seen[key] {
			err = cmp.Or(err, fmt.Errorf("%.60q is given twice", key))
		} else if invalid := trial.set(key, text); invalid != nil {
			err = cmp.Or(err, invalid)
		} else {
			*e = trial
		}
		seen[key] = true
	}
	if e.pool == "" || len(e.services) == 0 {
		return nil, cmp.Or(err, errors.New("expected pool= and services="))
	}
	return e, err
}

func parseValue(kind, text string) (value, error) {
	switch kind {
	case "vip":
		address, err := netip.ParseAddr(text)
		if err != nil || address.Zone() != "" || address.Is4In6() {
			return value{}, fmt.Errorf("%.60q is not an IP address", text)
		}
		return vipValue(address), nil
	case "vrid4", "vrid6":
		vrid, err := strconv.ParseUint(text, 10, 8)
		if err != nil || vrid == 0 {
			return value{}, fmt.Errorf("%.60q is not a VRID from 1 to 255", text)
		}
		return value{family: topology.Family("ipv" + strings.TrimPrefix(kind, "vrid")), vrid: uint8(vrid)}, nil
	default:
		return value{}, fmt.Errorf("%.60q is not vip, vrid4 or vrid6", kind)
	}
}

func (e *entry) set(key, text string) error {
	names := sortedSet(strings.Split(strings.TrimSuffix(text, ","), ","))
	switch key {
	case "pool":
		e.pool, names = text, []string{text}
	case "group":
		e.group, names = text, []string{text}
	case "services":
		e.services = names
	case "formerly":
		e.formerly = names
	case "released":
		var err error
		if e.released, err = time.Parse(time.RFC3339, text); err != nil || e.released.UTC().Year() < 1970 || e.released.UTC().Year() > 9999 {
			return fmt.Errorf("%.60q is not a time such as 2026-01-31T12:00:00Z", text)
		}
		return nil
	default:
		return fmt.Errorf("%.60q is not a known key", key)
	}
	return checkNames(names...)
}

func checkNames(names ...string) error {
	for _, name := range names {
		if !validName.MatchString(name) {
			return fmt.Errorf("%.60q is not a name", name)
		}
	}
	return nil
}

// TiesOf is topology.Ties for one line of a lock. It fails for one that is neither an entry nor a comment.
func TiesOf(line string) (ties []string, ok bool) {
	line, _, _ = strings.Cut(line, "#")
	words := strings.Fields(line)
	e, err := parseEntry(words)
	if err != nil {
		return nil, len(words) == 0
	}
	// Segments that share an interface must not share a VRID either.
	if ties = []string{"vrid " + e.word()}; e.isVIP() {
		ties[0] = "vip " + e.word()
	}
	if e.group != "" {
		ties = append(ties, "group "+e.group)
	}
	for _, service := range e.services {
		ties = append(ties, "service "+service)
	}
	return ties, true
}
