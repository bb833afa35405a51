package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"unicode"
)

const maxReasonLength = 256

type outcome uint8

const (
	passed outcome = iota
	failed
	// skipped says nothing about the backend: this host could not make the probe.
	skipped
)

type result struct {
	outcome outcome
	reason  string
}

// SkippedError says why a probe could tell nothing about its target.
type SkippedError struct{ Reason string }

func (e *SkippedError) Error() string { return e.Reason }

// resultOf judges what a probe returned.
func resultOf(err error, address netip.AddrPort, c *check) result {
	if request, ok := errors.AsType[*requestError](err); ok {
		r := resultOf(request.err, address, c)
		return result{r.outcome, printable(request.name + ": " + r.reason)}
	}
	if skip, ok := errors.AsType[*SkippedError](err); ok {
		return result{skipped, printable("not probed, " + skip.Reason)}
	}
	switch {
	case err == nil:
		return result{outcome: passed}
	case isShortage(err, address):
		return result{skipped, printable("not probed, this host is short of resources: " + err.Error())}
	case isTimeout(err):
		return result{failed, fmt.Sprintf("timed out after %s", c.timeout)}
	}
	// The addresses add nothing, and the local port would differ every time.
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Addr != nil {
		err = operation.Err
	}
	return result{failed, printable(err.Error())}
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

func isShortage(err error, address netip.AddrPort) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.EAGAIN, syscall.EADDRINUSE:
		return true
	case syscall.EADDRNOTAVAIL:
		return !lacksSourceAddress(address)
	}
	return false
}

// lacksSourceAddress tells the two meanings of EADDRNOTAVAIL apart: no free TCP
// port, or no address to reach the backend from. Connecting a UDP socket sends
// nothing, and gives that error only for the second.
func lacksSourceAddress(address netip.AddrPort) bool {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(address))
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.EADDRNOTAVAIL)
}

// printable makes text that a backend chose safe for one line of a terminal.
func printable(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, strings.Join(strings.Fields(text), " "))
	if len(text) <= maxReasonLength {
		return text
	}
	const ellipsis = "..."
	return strings.ToValidUTF8(text[:maxReasonLength-len(ellipsis)], "") + ellipsis
}
