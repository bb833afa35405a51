//go:build kernel

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

type pageState struct{ Tone, Label string }

type pageTraffic struct {
	Open                           int
	Connections, BytesIn, BytesOut float64
}

// pageData is the part of the status page's data that the kernel and the checks decide.
type pageData struct {
	Verdict  pageState
	Events   struct{ Matching int }
	Services struct {
		Rows []struct {
			Traffic pageTraffic
			Detail  struct {
				Backends struct {
					Rows []struct {
						Name, Error, Method string
						State               pageState
						Traffic             pageTraffic
					}
				}
			}
		}
	}
}

func TestThePageShowsRealTrafficAndADeadBackend(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	passChecks(s.backend(1))
	checks := passChecks(s.backend(2))
	s.repository.write("check", "services: web: "+quickCheck)
	s.repository.push("web", service("web", 100, 1, 2))
	s.start()
	s.awaitWeights("10.1.0.1=10 10.1.0.2=10")
	checks.Stop()
	s.awaitWeights("10.1.0.1=10 10.1.0.2=0")

	code, document := s.http(http.MethodGet, "/")
	expect(t, "the page's status", code, http.StatusOK)
	must(t, contains(document, "page/main.js"))

	finish := s.keepAsking()
	var data pageData
	lab.Eventually(t, func() error {
		_, body := s.http(http.MethodGet, "/page/data?problems=1")
		must(t, json.Unmarshal([]byte(body), &data))
		if rows := data.Services.Rows; len(rows) != 1 || !rows[0].Traffic.isBusy() || !rows[0].Detail.Backends.Rows[1].Traffic.isBusy() {
			return fmt.Errorf("no traffic in %s", body)
		}
		return nil
	})
	finish()

	expect(t, "the verdict", data.Verdict, pageState{"warn", "1 service is degraded: web"})
	expect(t, "a warning among the events", data.Events.Matching > 0, true)
	backends := data.Services.Rows[0].Detail.Backends.Rows
	dead, alive := backends[0], backends[1]
	expect(t, "the first backend", dead.Name, "b2")
	expect(t, "its state", dead.State, pageState{"bad", "down"})
	expect(t, "its traffic", dead.Traffic, pageTraffic{})
	must(t, contains(dead.Error, "refused"))
	expect(t, "the other's state", alive.State, pageState{"good", "up"})
	expect(t, "its method", alive.Method, "nat")
}

func (t pageTraffic) isBusy() bool {
	return t.Open > 0 && t.Connections > 0 && t.BytesIn > 0 && t.BytesOut > 0
}
