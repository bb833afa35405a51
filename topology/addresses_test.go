package topology

import (
	"slices"
	"strings"
	"testing"

	"go4.org/netipx"
)

func listText(ranges []netipx.IPRange) string {
	var items []string
	for _, span := range ranges {
		items = append(items, rangeText(span))
	}
	return strings.Join(items, ",")
}

func TestAddressListsMeanWhatTheirFieldSays(t *testing.T) {
	for _, test := range []struct {
		use        listUse
		text, want string
	}{
		{poolAddresses, "192.168.0.1-192.168.1.0, 10.0.1.0", "192.168.0.1..192.168.0.255,10.0.1.0"},
		{poolAddresses, "192.0.2.1..192.0.2.1", "192.0.2.1"},
		{poolAddresses, "192.0.2.0/30", "192.0.2.1..192.0.2.2"},
		{poolAddresses, "192.0.2.0/31", "192.0.2.0..192.0.2.1"},
		{poolAddresses, "192.0.2.0/32", "192.0.2.0"},
		{poolAddresses, "2001:db8::/64", "2001:db8::..2001:db8::ffff:ffff:ffff:ffff"},
		{poolAddresses, "2001:db8::1-2001:db8::3", "2001:db8::1..2001:db8::2"},
		{poolAddresses, "223.255.255.254-224.0.0.0", "223.255.255.254..223.255.255.255"},
		{poolExclusions, "192.0.2.0/30", "192.0.2.0..192.0.2.3"},
		{pinnedVIPs, "192.0.2.0/30", "192.0.2.0..192.0.2.3"},
	} {
		ranges, problems := parseAddressList(test.text, test.use)
		if got := listText(ranges); got != test.want || len(problems) > 0 {
			t.Errorf("%q gives %q and %d problems, want %q", test.text, got, len(problems), test.want)
		}
	}
}

func FuzzAddressList(f *testing.F) {
	for i, text := range sampleTexts {
		f.Add(text, uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, field uint8) {
		use := listUse(field % 3)
		ranges, problems := parseAddressList(text, use)
		if slices.ContainsFunc(problems, func(p *problem) bool { return p.message == "" || p.hint == "" }) {
			t.Fatal("a problem has no message or no way out")
		}
		if len(problems) > 0 {
			return
		}
		if len(ranges) == 0 || slices.ContainsFunc(ranges, func(span netipx.IPRange) bool { return !span.IsValid() }) {
			t.Fatalf("accepted as %v", ranges)
		}
		spaced := " " + strings.ReplaceAll(listText(ranges), ",", " , ") + ", "
		if again, problems := parseAddressList(spaced, use); !slices.Equal(again, ranges) || len(problems) > 0 {
			t.Fatalf("%v reads back as %v", ranges, again)
		}
		if pins, ok := expand(ranges); ok && !slices.Contains(pins, ranges[0].To()) {
			t.Fatalf("%v expands to %v", ranges, pins)
		}
	})
}
