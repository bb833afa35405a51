package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/topology"

	"github.com/miekg/dns"
)

// Datagram returns what a "dns" or "udp" check sends.
func Datagram(c *topology.Check) []byte {
	if c.Type != "dns" {
		return []byte(c.Send)
	}
	packed, _ := questionFor(c.Query).Pack() // its check reports a bad name
	return packed
}

func questionFor(query string) *dns.Msg {
	name, recordType := dns.Fqdn(query), dns.TypeA
	if name == "." {
		recordType = dns.TypeSOA
	}
	return new(dns.Msg).SetQuestion(name, recordType)
}

func probeDNS(ctx context.Context, address netip.AddrPort, c *check) error {
	if _, ok := dns.IsDomainName(dns.Fqdn(c.Query)); !ok {
		return fmt.Errorf("query %q is not a domain name", c.Query)
	}
	question := questionFor(c.Query)
	reply, err := askDNS(ctx, "udp", address, question, c)
	if err == nil && reply.Truncated && c.expect != nil {
		reply, err = askDNS(ctx, "tcp", address, question, c)
	}
	switch {
	case err != nil:
		return err
	case !reply.Response:
		return errors.New("the reply is not a DNS response")
	case reply.Rcode != dns.RcodeSuccess:
		return fmt.Errorf("response code %s", cmp.Or(dns.RcodeToString[reply.Rcode], strconv.Itoa(reply.Rcode)))
	case c.expect == nil:
		return nil
	}
	answers := make([]string, len(reply.Answer))
	for i, record := range reply.Answer {
		answers[i] = strings.TrimPrefix(record.String(), record.Header().String())
	}
	if !slices.ContainsFunc(answers, c.expect.MatchString) {
		return c.mismatch([]byte(strings.Join(answers, ", ")))
	}
	return nil
}

func askDNS(ctx context.Context, network string, address netip.AddrPort, question *dns.Msg, c *check) (reply *dns.Msg, err error) {
	err = withConn(ctx, network, address, func(conn net.Conn) (err error) {
		client := dns.Client{Timeout: c.timeout}
		reply, _, err = client.ExchangeWithConnContext(ctx, question, &dns.Conn{Conn: conn, UDPSize: dns.DefaultMsgSize})
		return err
	})
	return reply, err
}
