package page

import (
	"cmp"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
)

type routerRow struct {
	Pool      text      `json:"pool"`
	VRID      uint8     `json:"vrid"`
	Family    text      `json:"family"`
	Interface text      `json:"interface"`
	State     state     `json:"state"`
	Since     time.Time `json:"since"`
	Master    text      `json:"master"`
	Priority  uint8     `json:"priority"`
	VIPs      []text    `json:"vips"`
	Services  []text    `json:"services"`
	Notes     []line    `json:"notes"`
}

const routersPerPage = 10

func routerRows(s *snapshot, q query) paged[routerRow] {
	keep := func(r *router) bool { return q.filter.admits(r.state.Tone, r.has) }
	return paginate(s.routers, keep, q.pageOf("routers"), routersPerPage, func(r *router) routerRow {
		return routerRow{
			Pool: text(r.Pool), VRID: r.VRID, Family: text(r.Family), Interface: text(r.Interface),
			State: r.state, Since: r.Since, Master: r.master(), Priority: r.Priority, Notes: r.notes(),
			VIPs: firstFew(status.IPStrings(r.VIPs)), Services: firstFew(r.Services),
		}
	})
}

func (r *router) master() text { return text(cmp.Or(r.MasterName(), "none heard")) }

func (r *router) notes() []line {
	notes := []line{}
	if code, reason := r.Trouble(); code == status.RouterFault {
		notes = append(notes, line{Text: text(reason)})
	}
	if !r.Ready {
		notes = append(notes, line{Text: "waiting for its table and checks"})
	}
	for _, reason := range r.Reasons() {
		notes = append(notes, line{Text: text(reason)})
	}
	if r.Counters.SplitBrains > 0 {
		notes = append(notes, line{Text: textf("split brains so far: %d", r.Counters.SplitBrains)})
	}
	note := func(what string, s model.Sighting) {
		if s.Address.IsValid() {
			notes = append(notes, line{Place: textf("%s %s", what, s.Address), Text: text(s.Detail), Time: s.At})
		}
	}
	note("foreign router", r.LastForeign)
	note("other VIPs from", r.LastMismatch)
	note("invalid advert from", r.LastInvalid)
	return notes
}
