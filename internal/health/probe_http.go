package health

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

const (
	longestBody = 64 << 10
	// longestResponse adds room for headers and chunk framing.
	longestResponse = 4 * longestBody
)

// probeHTTP speaks on the connection itself. An http.Client would bring
// redirects, proxies, retries and two more goroutines for each probe.
func probeHTTP(ctx context.Context, address netip.AddrPort, c *check, roots *x509.CertPool) error {
	location, err := url.ParseRequestURI(cmp.Or(c.Path, "/"))
	if err != nil {
		return fmt.Errorf("path: %w", err)
	}
	location.Host = cmp.Or(c.Host, address.String())
	request := &http.Request{
		Method: http.MethodGet,
		URL:    location,
		Header: http.Header{"User-Agent": {"vipsmith"}, "Accept": {"*/*"}},
		Close:  true,
	}
	return converse(ctx, "tcp", address, func(conn net.Conn) error {
		if c.Type == "https" {
			conn = tls.Client(conn, &tls.Config{ServerName: location.Hostname(), RootCAs: roots, InsecureSkipVerify: c.Insecure})
			defer conn.Close()
		}
		if err := request.Write(conn); err != nil {
			return err
		}
		return judgeResponse(bufio.NewReader(io.LimitReader(conn, longestResponse)), c)
	})
}

func judgeResponse(stream *bufio.Reader, c *check) error {
	response, err := http.ReadResponse(stream, nil) //nolint:bodyclose // that would read to the end; the connection is closed instead
	if err != nil {
		return fmt.Errorf("read the response: %w", err)
	}
	status := response.StatusCode
	accepted := slices.Contains(c.Status, status) || len(c.Status) == 0 && status/100 == 2
	if !accepted {
		if status/100 == 1 && status != http.StatusSwitchingProtocols {
			return judgeResponse(stream, c)
		}
		return fmt.Errorf("status %s", response.Status)
	}
	bounded := io.LimitReader(response.Body, longestBody)
	if c.expect == nil {
		// Hanging up in mid-response would fill the backend's log with errors.
		_, _ = io.Copy(io.Discard, bounded)
		return nil
	}
	body, err := io.ReadAll(bounded)
	if err != nil {
		return fmt.Errorf("read the body: %w", err)
	}
	if !c.expect.Match(body) {
		return c.mismatch(body)
	}
	return nil
}
