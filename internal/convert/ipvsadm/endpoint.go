package ipvsadm

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// commonPorts spares a machine with no /etc/services, or with another
// distribution's, the names that tables most often hold.
var commonPorts = map[string]uint16{
	"ftp-data": 20, "ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "tftp": 69, "http": 80, "www": 80,
	"pop3": 110, "ntp": 123, "imap": 143, "imap2": 143, "snmp": 161, "ldap": 389, "https": 443, "microsoft-ds": 445,
	"smtps": 465, "submissions": 465, "urd": 465, "isakmp": 500, "syslog": 514, "submission": 587, "ldaps": 636,
	"imaps": 993, "pop3s": 995, "openvpn": 1194, "ms-sql-s": 1433, "radius": 1812, "radius-acct": 1813, "nfs": 2049,
	"squid": 3128, "mysql": 3306, "ms-wbt-server": 3389, "sip": 5060, "sips": 5061, "sip-tls": 5061,
	"postgres": 5432, "postgresql": 5432, "amqp": 5672, "redis": 6379, "sun-sr-https": 6443, "irdmi": 8000,
	"webcache": 8080, "tproxy": 8081, "pcsync-https": 8443, "ddi-tcp-1": 8888, "cslistener": 9000, "memcache": 11211,
}

// endpoint reads HOST or HOST:PORT, where an IPv6 host with a port is in brackets.
func (r *rule) endpoint(w word, protocol topology.Protocol, defaultPort uint16) netip.AddrPort {
	host, portName, err := net.SplitHostPort(w.text)
	if err != nil {
		host, portName = strings.TrimSuffix(strings.TrimPrefix(w.text, "["), "]"), strconv.Itoa(int(defaultPort))
	}
	address, ok := draft.ParseAddress(host)
	if !ok {
		r.fail(w.at, "%s is not an IP address", draft.Quote(host)).Fix(`host names are not resolved: save the table with -n, as in "ipvsadm -Sn"`)
	}
	port, ok := lookUpPort(portName, protocol)
	if !ok {
		r.fail(w.at, "%s is not a port number or a known port name", draft.Quote(portName)).Fix(`save the table with -n, as in "ipvsadm -Sn"`)
	}
	return netip.AddrPortFrom(address, port)
}

func lookUpPort(name string, protocol topology.Protocol) (uint16, bool) {
	if number, err := strconv.ParseUint(name, 10, 16); err == nil {
		return uint16(number), true
	}
	if port, common := commonPorts[strings.ToLower(name)]; common {
		return port, true
	}
	if protocol != topology.UDP {
		protocol = topology.TCP
	}
	port, err := net.LookupPort(string(protocol), name)
	return uint16(port), err == nil && port > 0
}
