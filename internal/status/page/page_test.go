package page

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
)

func TestEveryAnswerIsLockedDown(t *testing.T) {
	handler := Handler(&standIn{report: usualHost()})
	for target, want := range map[string]string{
		"/": "text/html", "/page/main.js": "text/javascript", "/page/theme.css": "text/css", "/page/icon.svg": "image/svg+xml",
		"/page/data": "application/json", "/page/missing.js": "text/plain", "/page/..%2fpage.go": "text/plain", "/other": "text/plain",
	} {
		response := get(handler, target)
		expect(t, target+" is found", response.Code == http.StatusOK, want != "text/plain")
		expectIn(t, response.Header().Get("Content-Type"), want)
		expectIn(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
		expect(t, "sniffing of "+target, response.Header().Get("X-Content-Type-Options"), "nosniff")
	}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/page/data", nil))
	expect(t, "a POST", response.Code, http.StatusMethodNotAllowed)
}

func TestAnUnchangedAssetIsNotSentAgain(t *testing.T) {
	agent := &standIn{}
	handler := Handler(agent)
	request, response := httptest.NewRequest(http.MethodGet, "/page/main.js", nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", get(handler, "/page/main.js").Header().Get("ETag"))
	handler.ServeHTTP(response, request)
	expect(t, "the status", response.Code, http.StatusNotModified)
	expect(t, "readings for it", agent.statusReads.Load()+agent.trafficReads.Load(), 0)
}

func TestNoAssetMakesMarkupOrNamesAnotherOrigin(t *testing.T) {
	forbidden := regexp.MustCompile(`(inner|outer|Adjacent)HTML|(src|href)="/|https?://[^w]`)
	names, err := fs.Glob(assets, "assets/*")
	must(t, err)
	for _, name := range names {
		content, err := assets.ReadFile(name)
		must(t, err)
		expect(t, name, string(forbidden.Find(content)), "")
	}
}

func TestAStuckAgentIsNotCalledHealthy(t *testing.T) {
	agent := &standIn{report: hostWith(balanced("web", webFrontend, up("a", "10.1.0.1:80"))), stuck: errors.New("stuck for 3m0s")}
	expectIn(t, get(Handler(agent), "/page/data").Body.String(), `"verdict":{"tone":"bad","label":"The agent is stuck"`, "stuck for 3m0s")
}

func TestViewersShareOneStatusThatIsThenDropped(t *testing.T) {
	for cost, rest := range map[time.Duration]time.Duration{0: time.Second, 200 * time.Millisecond: 3800 * time.Millisecond, time.Minute: maxPause} {
		synctest.Test(t, func(t *testing.T) {
			s := &snapshots{refresh: defaultPace.refresh, read: func() *status.Status {
				time.Sleep(cost)
				return hostWith()
			}}
			first := s.current()
			expect(t, "the refresh", first.refresh, max(rest, defaultPace.refresh))
			time.Sleep(rest - time.Millisecond)
			expect(t, "a second viewer shares it", s.current() == first, true)
			time.Sleep(time.Millisecond)
			synctest.Wait()
			expect(t, "it is dropped", s.shared == nil, true)
		})
	}
}

func TestAnAnswerStaysSmallAtFiveThousandServices(t *testing.T) {
	report := fleetOf(5000)
	everything := url.Values{}
	for _, service := range report.Services[:500] {
		everything.Add("open", service.Frontend)
	}
	handler := Handler(&standIn{report: report})
	for query, most := range map[string]int{"": 25_000, "q=b9": 25_000, "problems=1": 10_000, everything.Encode(): 80_000} {
		if size := get(handler, "/page/data?"+query).Body.Len(); size < 1000 || size > most {
			t.Errorf("%.20q is answered with %d bytes, want at most %d", query, size, most)
		}
	}
}

func BenchmarkFiveThousandServices(b *testing.B) {
	report := fleetOf(5000)
	report.Time = time.Now()
	stats, snapshot, traffic := steadyTraffic(report), snapshotOf(report), &reading{}
	traffic.record(stats, nil)
	answer := func(typed string) func() {
		return func() { asJSON(b, viewOf(snapshot, traffic, parseQuery(url.Values{"q": {typed}}))) }
	}
	for name, work := range map[string]func(){
		"snapshot": func() { snapshotOf(report) },
		"traffic":  func() { (&reading{time: report.Time}).record(stats, traffic) },
		"answer":   answer(""),
		"filter":   answer("nowhere"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
		})
	}
}
