package draft

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// fieldOrder reads from what a thing is, over where it runs, to what is behind it.
var fieldOrder = strings.Fields(`
	clusters gateways cluster address address6 addresses segment pools poolSelector routes services
	prefix gatewaySelector vip families vrid group syncGroup perPool unlisted interface interfaces source from to table metric
	priority priorities track hooks hostRoutes hostRules syncInterface timeouts tcp tcpFin udp announce vrrp labels version
	process unit file type fwmark weight invert port protocol targetPort ports scheduler schedulerFlags onePacket persistence method via tunnel accept
	path host status expect digest requests insecure query send command roles appendState interval retryDelay timeout rise fall
	preempt preemptDelay startupDelay virtualMAC garp delay repeat refresh unicast peers passwordFile prefixLength4 prefixLength6 checksum crossFamily
	quorum hysteresis namespace name endpoints kubernetes fallback maxConnections minConnections onDown check backends`)

// collections are the structs whose field names are the user's.
var collections = strings.Fields("clusters gateways pools routes services perPool ports backends labels interfaces priorities track hooks hostRoutes hostRules requests")

// inReadingOrder returns the fields of an object, or the entries of a collection.
func inReadingOrder(n *Node, isCollection bool) []*Node {
	if !isCollection {
		return slices.SortedStableFunc(slices.Values(n.Children), func(a, b *Node) int {
			return slices.Index(fieldOrder, a.Name) - slices.Index(fieldOrder, b.Name)
		})
	}
	keys := make(map[*Node]string, len(n.Children))
	for _, entry := range n.Children {
		keys[entry] = padNumbers(entry.Name)
	}
	return slices.SortedStableFunc(slices.Values(n.Children), func(a, b *Node) int { return cmp.Compare(keys[a], keys[b]) })
}

var digits = regexp.MustCompile(`[0-9]+`)

// padNumbers lets "10.0.0.9" sort before "10.0.0.10".
func padNumbers(name string) string {
	const width = 10
	return digits.ReplaceAllStringFunc(name, func(number string) string {
		return strings.Repeat("0", max(0, width-len(number))) + number
	})
}
