package vrrp

import (
	"encoding/hex"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var ip = netip.MustParseAddr

func ips(texts ...string) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range texts {
		addresses = append(addresses, ip(text))
	}
	return addresses
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// captured holds adverts as keepalived 2.2.7 sent them.
var captured = []struct {
	name                string
	source, destination netip.Addr
	payload             string
	advert              advert
}{
	{"version 2", ip("192.0.2.2"), group4, "21339601 01013139 c0000264 73657361 6d650000",
		advert{2, 51, 150, time.Second, ips("192.0.2.100"), authentication{authPassword, [8]byte{'s', 'e', 's', 'a', 'm', 'e'}}}},
	{"version 3", ip("192.0.2.2"), group4, "31349602 000a115d c0000265 c0000266",
		advert{3, 52, 150, 100 * time.Millisecond, ips("192.0.2.101", "192.0.2.102"), authentication{}}},
	{"ipv6", ip("fe80::2"), group6, "31359602 00640cf9 fe800000 00000000 00000000 00000001 20010db8 00000000 00000000 00000100",
		advert{3, 53, 150, time.Second, ips("fe80::1", "2001:db8::100"), authentication{}}},
}

func TestCodecAgreesWithKeepalived(t *testing.T) {
	for _, c := range captured {
		t.Run(c.name, func(t *testing.T) {
			want := packet{c.source, c.destination, onLinkHops, unhex(t, c.payload)}
			if got := c.advert.encode(c.source, c.destination); !reflect.DeepEqual(got, want) {
				t.Errorf("encoded %x, want %x", got.payload, want.payload)
			}
			if got, err := want.decode(); err != nil || !reflect.DeepEqual(got, c.advert) {
				t.Errorf("decoded %+v, %v, want %+v", got, err, c.advert)
			}
		})
	}
}

// withPlainChecksum gives a packet a checksum with no pseudo-header.
func withPlainChecksum(p packet) packet {
	p.payload = slices.Clone(p.payload)
	p.payload[6], p.payload[7] = 0, 0
	sum := p.checksum(false)
	p.payload[6], p.payload[7] = byte(sum>>8), byte(sum)
	return p
}

func TestOnlyIPv4MayLeaveOutThePseudoHeader(t *testing.T) {
	// 0x3133 + 0x6401 + 0x0064 + 0xc000 + 0x0264 folds to 0x57fd.
	plain := packet{source: ip("192.0.2.2"), destination: group4, payload: unhex(t, "3133 6401 0064 a802 c0000264")}
	if a, err := plain.decode(); err != nil || a.priority != 100 {
		t.Errorf("the checksum of RFC 9568: %+v, %v", a, err)
	}
	c := captured[2]
	if _, err := withPlainChecksum(c.advert.encode(c.source, c.destination)).decode(); err == nil {
		t.Error("accepted an IPv6 checksum with no pseudo-header")
	}
}

func TestDecodeSaysWhatIsWrong(t *testing.T) {
	for payload, want := range map[string]string{
		"4133 6401 0064 0000 c0000264":          "version 4",
		"3233 6401 0064 0000 c0000264":          "type 2",
		"3133 6402 0064 0000 c0000264":          "promises 16",
		"3133 6401 0064 0000 c0000264 00000000": "promises 12",
		"2133 6401 0001 0000 c0000264":          "promises 20",
		"3133 6400 0064 0000":                   "no address",
		"3133 6401 f000 0000 c0000264":          "interval is zero",
	} {
		p := withPlainChecksum(packet{source: ip("192.0.2.2"), destination: group4, payload: unhex(t, payload)})
		if _, err := p.decode(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", payload, err, want)
		}
	}
}

func TestDecodeRefusesEveryFlippedBitAndEveryPrefix(t *testing.T) {
	for _, c := range captured {
		whole := unhex(t, c.payload)
		for bit := range len(whole) * 8 {
			flipped := slices.Clone(whole)
			flipped[bit/8] ^= 1 << (bit % 8)
			for _, payload := range [][]byte{flipped, whole[:bit/8]} {
				if _, err := (packet{c.source, c.destination, onLinkHops, payload}).decode(); err == nil {
					t.Errorf("%s: accepted %x", c.name, payload)
				}
			}
		}
	}
}

// FuzzAdvert checks that whatever decodes survives a round trip, and that no
// packet upsets a router. It mends the checksum, to get past it.
func FuzzAdvert(f *testing.F) {
	for _, c := range captured {
		f.Add(unhex(f, c.payload), c.source.Is6())
	}
	f.Fuzz(func(t *testing.T, payload []byte, ipv6 bool) {
		p, s := packet{ip("192.0.2.2"), group4, onLinkHops, slices.Clone(payload)}, specOf(9, 52, "192.0.2.101")
		if ipv6 {
			p.source, p.destination, s = ip("fe80::2"), group6, specOf(9, 53, "2001:db8::100")
		}
		if len(payload) >= headerSize {
			p.payload[6], p.payload[7] = 0, 0
			sum := p.checksum(payload[0]>>4 == 3)
			p.payload[6], p.payload[7] = byte(sum>>8), byte(sum)
		}
		w := newWorld(t, 0)
		n := w.add(s)
		w.run(time.Second)
		n.machine.hear(w.now, s.channel(), p)
		w.run(time.Second)

		a, err := p.decode()
		if err != nil {
			w.expectMaster(n)
			return
		}
		if again, err := a.encode(p.source, p.destination).decode(); err != nil || !reflect.DeepEqual(again, a) {
			t.Errorf("%+v came back as %+v, %v", a, again, err)
		}
	})
}
