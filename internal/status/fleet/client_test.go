package fleet

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

func surveyOf(t *testing.T, document string, timeout time.Duration, agents http.HandlerFunc) Survey {
	server := httptest.NewServer(agents)
	t.Cleanup(server.Close)
	client, err := NewClient(Options{URL: server.URL + "/{name}/", Timeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	roster := rosterOf(t, document)
	return Survey{client, roster, roster.Gateways}
}

func TestGatewaysAreAskedSideBySide(t *testing.T) {
	var arrivals sync.WaitGroup
	arrivals.Add(4)
	report := surveyOf(t, twinSites, time.Minute, func(w http.ResponseWriter, r *http.Request) {
		arrivals.Done()
		arrivals.Wait()
		fmt.Fprintf(w, `{"version": 1, "host": %q}`, strings.Split(r.URL.Path, "/")[1])
	}).Take(t.Context(), "")
	for _, g := range report.Gateways {
		if g.Summary == nil {
			t.Errorf("%s: %s", g.Name, g.Error)
		}
	}
}

const oneGateway = `clusters: x: {}, gateways: a: {cluster: "x", address: "192.0.2.1"}`

func TestAnswersThatAreNotTheAgentsAreNamed(t *testing.T) {
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		`runs as "b"`:     say(`{"version": 1, "host": "b"}`),
		"has version 2":   say(`{"version": 2, "host": {"name": "a"}}`),
		"not an agent's":  say(`<html>`),
		"HTTP status 404": http.NotFound,
		"HTTP status 302": http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP,
	} {
		if got := surveyOf(t, oneGateway, time.Minute, handler).Take(t.Context(), "").Gateways[0].Error; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	if got := surveyOf(t, oneGateway, time.Millisecond, hang).Take(t.Context(), "").Gateways[0].Error; got != "no answer within --agent-timeout 1ms" {
		t.Errorf("got %q", got)
	}
}

func TestTheTableKeepsAnAgentsTextAsText(t *testing.T) {
	report := surveyOf(t, oneGateway, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"version": 1, "host": "a", "time": "2026-01-03T00:00:00Z", "lastSuccess": "2026-01-02T23:55:00Z",
			"applied": {"commit": "0123456789abcdef", "time": "2026-01-01T00:00:00Z"},
			"rejected": {"commit": "\u001b[2J", "reason": "one\ntwo\r"},
			"unhealthy": {"count": 500, "first": ["web/\ta", "web/b", "web/c", "web/d"]}}`)
	}).Take(t.Context(), "")
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	const want = `GATEWAY  CLUSTER  COMMIT        AGE  POLLED  STATE             MASTER OF  UNHEALTHY
a        x        0123456789ab  2d   5m      rejected \x1b[2J  -          web/\ta web/b web/c and 497 more

a: rejected \x1b[2J
    one
    two
`
	if text.String() != want {
		t.Errorf("got:\n%s", text.String())
	}
}

func TestAnIPv6AddressGetsItsBracketsOnce(t *testing.T) {
	for _, pattern := range []string{DefaultURL, "http://[{address}]:9747/"} {
		if got := expand(pattern, &topology.Gateway{Address: netip.MustParseAddr("2001:db8::1")}); got != "http://[2001:db8::1]:9747" {
			t.Errorf("%s gives %s", pattern, got)
		}
	}
}
