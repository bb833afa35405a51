package status

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// table prints aligned columns.
type table struct {
	*tabwriter.Writer
	now time.Time
}

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = prose.Printable(cells[i])
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// section ends the columns of the rows before it.
func (t table) section(headings ...string) {
	fmt.Fprintln(t)
	t.row(headings...)
}

func (t table) ago(then time.Time) string {
	return max(0, t.now.Sub(then)).Round(time.Second).String() + " ago"
}

func (t table) commit(c model.Commit) string {
	if c.Subject == "" {
		return c.Commit + ", " + t.ago(c.Time)
	}
	return fmt.Sprintf("%s %q, %s", c.Commit, c.Subject, t.ago(c.Time))
}

// WriteText prints the status for a person.
func (s *Status) WriteText(w io.Writer) error {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), s.Time}
	s.writeSources(t)
	s.writeHost(t)
	s.writeRouters(t)
	s.writeServices(t)
	return t.Flush()
}

func (s *Status) writeSources(t table) {
	t.row("host", s.Host)
	t.row("agent", s.Build)
	for _, source := range s.Sources {
		t.row("source", source)
	}
	if s.LastAttempt == nil {
		t.row("last attempt", "none yet")
	} else {
		t.row("last attempt", t.ago(s.LastAttempt.Time))
	}
	if s.LastSuccess == nil {
		t.row("last success", "none yet")
	} else {
		t.row("last success", t.ago(*s.LastSuccess))
	}
	if s.Applied == nil {
		t.row("applied", "nothing")
	} else {
		t.row("applied", t.commit(*s.Applied))
	}
}

func (s *Status) writeHost(t table) {
	switch {
	case s.DryRun && s.Converged:
		t.row("kernel", "equal to the plan (dry run)")
	case s.DryRun:
		t.row("kernel", "differs from the plan (dry run)")
	case s.Converged:
		t.row("kernel", "converged")
	default:
		t.row("kernel", "not converged")
	}
	var static []string
	for _, address := range s.Addresses {
		static = append(static, address.IP.String())
	}
	if len(static) > 0 {
		t.row("static VIPs", prose.List(static))
	}
	for _, c := range s.Conditions {
		t.row(string(c.Severity), c.Message)
		if c.Commit != nil {
			t.row("", "  "+t.commit(*c.Commit))
		}
		for _, line := range c.Lines(s.Time) {
			t.row("", "  "+line)
		}
		if c.Fix != "" {
			t.row("", "  "+c.Fix)
		}
	}
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
}

func (s *Status) writeRouters(t table) {
	if len(s.Routers) > 0 {
		t.section("POOL", "VRID", "ROLE", "SINCE", "MASTER", "VIPS", "NOTE")
	}
	for _, router := range s.Routers {
		master := "-"
		if router.Role == model.Master {
			master = "this host"
		} else if router.Master.IsValid() {
			master = router.Master.String()
		}
		t.row(router.Pool, fmt.Sprintf("%d %s", router.VRID, router.Family), string(router.Role), t.ago(router.Since), master, listVIPs(router), routerNote(t, router))
	}
}

func listVIPs(router Router) string {
	const maxShown = 3
	var vips []string
	for _, vip := range router.VIPs[:min(len(router.VIPs), maxShown)] {
		vips = append(vips, vip.IP.String())
	}
	if len(router.VIPs) > maxShown {
		vips = append(vips, fmt.Sprintf("and %d more", len(router.VIPs)-maxShown))
	}
	return strings.Join(vips, " ")
}

func routerNote(t table, router Router) string {
	var notes []string
	if problem := cmp.Or(router.Fault, router.VIPError); problem != "" {
		notes = append(notes, problem)
	}
	if !router.Ready {
		notes = append(notes, "waiting for its table and checks")
	}
	for _, sighting := range []struct {
		what string
		model.Sighting
	}{{"foreign router", router.LastForeign}, {"other VIPs from", router.LastMismatch}, {"invalid advert from", router.LastInvalid}} {
		if sighting.Address.IsValid() {
			notes = append(notes, withReason(fmt.Sprintf("%s %s, %s", sighting.what, sighting.Address, t.ago(sighting.At)), sighting.Detail))
		}
	}
	return strings.Join(notes, "; ")
}

func (s *Status) writeServices(t table) {
	if len(s.Services) > 0 {
		t.section("SERVICE", "FRONTEND", "BACKEND", "ADDRESS", "WEIGHT", "STATE")
	}
	for _, service := range s.Services {
		if len(service.Backends) == 0 {
			t.row(service.Name, service.Frontend, "-", "-", "-", "no backends")
		}
		for _, backend := range service.Backends {
			t.row(service.Name, service.Frontend, backend.Name, backend.Address.String(), strconv.Itoa(int(backend.Weight)), backend.Describe(service))
		}
		for _, leaving := range service.Leaving {
			t.row(service.Name, service.Frontend, "-", leaving.Address.String(), "0",
				fmt.Sprintf("removed, draining for another %s at most; connections left: %d", max(0, leaving.Deadline.Sub(t.now)).Round(time.Second), leaving.Connections))
		}
	}
}

// Describe says how a backend of the service is, and why.
func (b Backend) Describe(service Service) string {
	words := []string{"unchecked"}
	if b.Health != nil {
		words[0] = b.Health.State.String()
	}
	switch {
	case b.Drained:
		words = append(words, "drained")
	case b.Fallback && b.Serving:
		words = append(words, "serving as fallback")
	case b.Fallback:
		words = append(words, "fallback")
	case !service.Quorum && (b.Health == nil || b.Health.State == model.Up):
		words = append(words, "below quorum")
	}
	if b.Health == nil {
		return strings.Join(words, ", ")
	}
	return withReason(strings.Join(words, ", "), b.Health.LastError)
}
