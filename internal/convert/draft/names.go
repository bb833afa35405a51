package draft

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// Name makes foreign text fit to name a service, a pool or a gateway.
func Name(text string) string {
	const maxLength = 240
	name := unfitForName.ReplaceAllString(text, "-")
	return cmp.Or(strings.TrimRight(strings.TrimLeft(name[:min(len(name), maxLength)], "._-"), ".-"), "unnamed")
}

// Names hands out the names of one collection, each only once.
type Names map[string]int

// Take returns Name(text), with a number if that is taken.
func (n Names) Take(text string) string {
	base := Name(text)
	name := base
	for n[strings.ToLower(name)] > 0 {
		n[strings.ToLower(base)]++
		name = fmt.Sprintf("%s-%d", base, n[strings.ToLower(base)])
	}
	n[strings.ToLower(name)] = 1
	return name
}

var portNames = map[uint16]string{
	21: "ftp", 22: "ssh", 25: "smtp", 53: "dns", 80: "http", 110: "pop3", 123: "ntp", 143: "imap", 389: "ldap",
	443: "https", 465: "smtps", 514: "syslog", 587: "submission", 636: "ldaps", 993: "imaps", 995: "pop3s",
	1812: "radius", 1883: "mqtt", 3306: "mysql", 3389: "rdp", 5060: "sip", 5061: "sips", 5432: "postgresql",
	5672: "amqp", 6379: "redis", 6443: "kubernetes", 11211: "memcached",
}

// PortName returns a name such as "http", "dns-udp" or "tcp-8080".
func PortName(protocol topology.Protocol, port uint16) string {
	name, known := portNames[port]
	switch {
	case !known:
		return fmt.Sprintf("%s-%d", protocol, port)
	case protocol != topology.TCP:
		return name + "-" + string(protocol)
	default:
		return name
	}
}

// AddressList writes addresses as a vip or a pool takes them, with runs as ranges.
func AddressList(addresses []netip.Addr) string {
	const minRange = 3
	addresses = slices.Compact(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare))
	var items []string
	for len(addresses) > 0 {
		run := 1
		for run < len(addresses) && addresses[run] == addresses[run-1].Next() {
			run++
		}
		item := addresses[0].String()
		if run < minRange {
			run = 1
		} else {
			item += ".." + addresses[run-1].String()
		}
		items, addresses = append(items, item), addresses[run:]
	}
	return strings.Join(items, ", ")
}
