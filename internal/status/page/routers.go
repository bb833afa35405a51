package page

import (
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/render"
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

const (
	routersPerPage = 10
	maxNamed       = 4
)

func routerRows(s *snapshot, q query) paged[routerRow] {
	keep := func(r *router) bool { return q.filter.admits(r.state.Tone, r.has) }
	return paginate(s.routers, keep, q.pageOf("routers"), routersPerPage, func(r *router) routerRow {
		return routerRow{
			Pool: text(r.Pool), VRID: r.VRID, Family: text(r.Family), Interface: text(r.Interface),
			State: r.state, Since: r.Since, Master: r.master(), Priority: r.Priority, Notes: r.notes(),
			VIPs:     firstFew(r.VIPs, maxNamed, func(vip render.Address) string { return vip.IP.String() }),
			Services: firstFew(r.Services, maxNamed, verbatim),
		}
	})
}

func (r *router) master() text {
	switch {
	case r.Role == model.Master:
		return "this host"
	case r.Master.IsValid():
		return text(r.Master.String())
	default:
		return "none heard"
	}
}

func (r *router) notes() []line {
	notes := []line{}
	if code, reason := r.Trouble(); code == status.RouterFault {
		notes = append(notes, line{Text: text(reason)})
	}
	if !r.Ready {
		notes = append(notes, line{Text: "waiting for its table and checks"})
	}
	if r.Counters.SplitBrains > 0 {
		notes = append(notes, line{Text: textf("split brains so far: %d", r.Counters.SplitBrains)})
	}
	sight := func(what string, s model.Sighting) {
		if s.Address.IsValid() {
			notes = append(notes, line{Place: textf("%s %s", what, s.Address), Text: text(s.Detail), Time: s.At})
		}
	}
	sight("foreign router", r.LastForeign)
	sight("other VIPs from", r.LastMismatch)
	sight("invalid advert from", r.LastInvalid)
	return notes
}
