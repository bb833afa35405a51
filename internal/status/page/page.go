// Package page serves the status page: one agent, read-only, for a browser.
//
// The server judges, words, filters and pages, so that an answer stays small
// however large the table is. The scripts in assets only lay it out.
package page

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
)

// Trusted types make the browser refuse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// pace is the page at its quickest. A reading that is costly comes less often.
type pace struct {
	refresh time.Duration
	// traffic is the least time between two readings of the counters.
	traffic time.Duration
}

// Before Linux 6.2 the counters move in steps of two seconds, so a rate spans two refreshes.
var defaultPace = pace{refresh: 2 * time.Second, traffic: 3500 * time.Millisecond}

// pausePerWork keeps each kind of reading to a twentieth of the time, however many people look.
const pausePerWork = 19

// Handler serves the page at /, and all that it needs under /page/.
func Handler(agent status.Agent) http.Handler {
	return handlerAt(defaultPace, agent)
}

func handlerAt(pace pace, agent status.Agent) http.Handler {
	snapshots := &snapshots{read: agent.Status, refresh: pace.refresh}
	meter := &meter{read: agent.Traffic, minPause: pace.traffic}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "index.html") })
	mux.HandleFunc("GET /page/{name}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, r.PathValue("name")) })
	mux.HandleFunc("GET /page/data", func(w http.ResponseWriter, r *http.Request) {
		meter.watch()
		snapshot := snapshots.current()
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_ = json.NewEncoder(w).Encode(viewOf(snapshot, meter.latest(), parseQuery(r.URL.Query()))) // the client has gone
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("Referrer-Policy", "no-referrer")
		mux.ServeHTTP(w, r)
	})
}
