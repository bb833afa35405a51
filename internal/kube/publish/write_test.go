package publish

import (
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/render"
)

func TestVRIDPlansMustFitInAConfigMap(t *testing.T) {
	// The long segment stands in for many routers.
	planOfSize := func(size int) map[string]string {
		return vridPlanData([]*render.VRIDPlan{{Pool: "east", Segment: strings.Repeat("x", size)}})
	}
	if !strings.Contains(planOfSize(1)["east"], "\n") {
		t.Error("a small plan is not indented")
	}
	p := &pass{plan: &plan{}, cluster: &cluster{}}
	if err := p.checkWritable(nil, configMap("default", vridPlanName, planOfSize(maxConfigMapSize-60))); err != nil {
		t.Errorf("a plan that fits without indentation: %v", err)
	}
	if err := p.checkWritable(nil, configMap("default", vridPlanName, planOfSize(maxConfigMapSize))); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("a plan that cannot fit: %v", err)
	}
}

func TestOnlyALaterReadingThatIsPastStopsAWrite(t *testing.T) {
	now := time.Now()
	p := &pass{plan: &plan{ReadAt: now.Add(-time.Hour)}, cluster: &cluster{Name: "a", Namespace: "default"}}
	data := func(address string) map[string]string { return map[string]string{"gateway_host_ip": address} }
	for ago, stops := range map[time.Duration]bool{2 * time.Hour: false, time.Minute: true, -time.Hour: false} {
		live := withRecord(configMap("default", "gw", data("1.0.0.1")), nil, &cluster{Name: "a", Namespace: "default"}, &plan{ReadAt: now.Add(-ago)})
		if err := p.checkWritable(live, configMap("default", "gw", data("1.0.0.2"))); (err != nil) != stops {
			t.Errorf("read %s ago: %v", ago, err)
		}
		if err := p.checkWritable(live, configMap("default", "gw", data("1.0.0.1"))); err != nil {
			t.Errorf("read %s ago, a repair: %v", ago, err)
		}
	}
}

func TestADifferenceShowsOnlyOurChangedLines(t *testing.T) {
	live := withRecord(configMap("default", "plan", map[string]string{"east": "a\nb\nc\n", "gone": "\x1b[2J"}), nil, &cluster{Name: "a", Namespace: "default"}, &plan{})
	live.Object["data"].(map[string]any)["theirs"] = "x"
	next := withRecord(configMap("default", "plan", map[string]string{"east": "a\nB\nc\n"}), live, &cluster{Name: "a", Namespace: "default"}, &plan{Commit: "next"})
	const want = "    data.east:\n  -   b\n  +   B\n  - data.gone: \\x1b[2J\n"
	if got := differenceOf(live, next).String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAPoolServicePassesOnlyWithinItsRepository(t *testing.T) {
	own, sibling := &cluster{Name: "site", Namespace: "prod"}, &cluster{Name: "edge", Namespace: "edge"}
	p := &pass{plan: &plan{Clusters: []*cluster{sibling, own}}, cluster: own}
	wanted := place{poolServiceKind, "shop", "web-east"}.empty()
	for _, c := range []struct {
		writer      *cluster
		owns, takes bool
	}{
		{own, true, true},
		{sibling, false, true},
		{&cluster{Name: "former-name", Namespace: "prod"}, false, true},
		{&cluster{Name: "site"}, false, true},
		{&cluster{Name: "site", Namespace: "staging"}, false, false},
		{&cluster{Name: "edge", Namespace: "staging"}, false, false},
	} {
		live := withRecord(wanted, nil, c.writer, p.plan)
		if err := p.checkWritable(live, wanted); own.owns(live) != c.owns || (err == nil) != c.takes {
			t.Errorf("written by %+v: owned %t, objection %v", c.writer, own.owns(live), err)
		}
	}
}
