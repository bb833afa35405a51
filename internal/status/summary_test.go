package status

import (
	"fmt"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
)

func TestASummaryNamesWhatIsDownOnce(t *testing.T) {
	down, unknown := Backend{Name: "a", Health: &model.CheckStatus{State: model.Down}}, Backend{Name: "b", Health: &model.CheckStatus{State: model.Unknown}}
	s := (&Status{Services: []Service{
		{Name: "web", Port: "http", Backends: []Backend{down, {Name: "c", Serving: true}}},
		{Name: "web", Port: "https", Backends: []Backend{down, {Name: "c", Serving: true}}},
		{Name: "dns", Backends: []Backend{down, unknown}},
	}}).Summary()
	if got := fmt.Sprint(s.Unhealthy, s.NotServing); got != "{2 [dns/a web/a]} {1 [dns]}" {
		t.Errorf("got %s", got)
	}
}
