// Package alloc keeps VIPs and VRIDs stable. Authors allocate them into a lock
// with Update, and everyone else only verifies that lock. It does no I/O and
// reads no clock.
package alloc

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// FileName is the lock's name in a topology repository.
const FileName = "vipsmith.lock"

const formatVersion = 1

// Lock is the content of a lock file. The zero value is an empty lock.
type Lock struct {
	entries []*entry
	// freed are the values that were freed while a recent commit still used them.
	freed []slot
	// damage is what Parse could not read, and Update can repair.
	damage topology.Diagnostics
}

// value is a VIP, or else a VRID of one family.
type value struct {
	address netip.Addr
	family  topology.Family
	vrid    uint8
}

func vipValue(address netip.Addr) value {
	return value{address: address, family: topology.FamilyOf(address)}
}

func (v value) isVIP() bool { return v.address.IsValid() }

func (v value) String() string {
	if v.isVIP() {
		return "vip " + v.address.String()
	}
	return fmt.Sprintf("%s vrid %d", v.family, v.vrid)
}

// word is the value as the lock spells it.
func (v value) word() string {
	if v.isVIP() {
		return v.address.String()
	}
	return strconv.Itoa(int(v.vrid))
}

// slot is what only one owner can have: a value on a segment.
type slot struct {
	segment string
	value
}

func (s slot) String() string {
	return fmt.Sprintf("%s on segment %q", s.value, s.segment)
}

// text is how a line of the lock starts.
func (s slot) text() string {
	kind := "vip"
	if !s.isVIP() {
		kind = "vrid" + strings.TrimPrefix(string(s.family), "ipv")
	}
	return s.segment + " " + kind + " " + s.word()
}

func (s slot) compare(other slot) int {
	return cmp.Or(
		strings.Compare(s.segment, other.segment),
		cmp.Compare(min(s.vrid, 1), min(other.vrid, 1)),
		cmp.Compare(s.family, other.family),
		s.address.Compare(other.address),
		cmp.Compare(s.vrid, other.vrid),
	)
}

// entry is one line of the lock.
type entry struct {
	slot
	pool string
	// services own the value, sorted. Those that only follow one through
	// vipFrom are not listed.
	services []string
	group    string
	// formerly holds earlier names of the services, so that a rename is not
	// mistaken for a new owner.
	formerly []string
	released time.Time
	// removed says that the author has denied a rename.
	removed bool
	line    int32
}

func (e *entry) isReleased() bool { return !e.released.IsZero() }

func (e *entry) lists(service string) bool {
	_, found := slices.BinarySearch(e.services, service)
	return found
}

func (e *entry) sharesOwnerWith(other *entry) bool {
	renamed := slices.ContainsFunc(other.formerly, e.lists) || slices.ContainsFunc(e.formerly, other.lists)
	return renamed || slices.ContainsFunc(other.services, e.lists) || (e.group != "" && e.group == other.group && e.pool == other.pool)
}

func (e *entry) position() topology.Position {
	return topology.Position{File: FileName, Line: max(e.line, 1), Column: 1}
}

func (e *entry) owners() string {
	return nameServices(e.services)
}

func nameServices(names []string) string {
	const maxNamed = 3
	var quoted []string
	for _, name := range names[:min(len(names), maxNamed)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	switch {
	case len(names) == 1:
		return "service " + quoted[0]
	case len(names) > maxNamed:
		return fmt.Sprintf("services %s and %d more", strings.Join(quoted, ", "), len(names)-maxNamed)
	default:
		return "services " + strings.Join(quoted, ", ")
	}
}

// text is the entry's line. Columns are not aligned, because a long name would
// then touch every line and make concurrent branches conflict.
func (e *entry) text() string {
	words := []string{e.slot.text(), "pool=" + e.pool, "services=" + strings.Join(e.services, ",")}
	if e.group != "" {
		words = append(words, "group="+e.group)
	}
	if len(e.formerly) > 0 {
		words = append(words, "formerly="+strings.Join(e.formerly, ","))
	}
	if e.isReleased() {
		words = append(words, "released="+e.released.UTC().Format(time.RFC3339))
	}
	if e.removed {
		words = append(words, "#", removedRemark)
	}
	return strings.Join(words, " ")
}

// It is a comment, since only "check --base" needs it, and agents refuse an unknown key.
const removedRemark = "removed, not renamed"

func sortedSet(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
