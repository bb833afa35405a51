package agent

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/fleettest"
	"github.com/vipsmith/vipsmith/render"
)

func TestOnlyARouterWhosePodsWereNeverListedLacksThem(t *testing.T) {
	plan := fleettest.Plan(t, "gw", `clusters: c: {}, gateways: gw: {cluster: "c", address: "192.0.2.1"}
		pools: p: {cluster: "c", addresses: "192.0.2.64/26"}
		services: [string]: {pools: ["p"], ports: http: port: 80}
		services: {empty: kubernetes: endpoints: true, unknown: kubernetes: endpoints: true, plain: {}}`)
	a := &agent{log: Config{}.withDefaults().Logger, committed: plan, pods: pods{known: render.Endpoints{"default/empty": {}}}}
	a.layPods()
	for i, router := range a.plan.Routers {
		if got := a.lacksPods(&a.plan.Routers[i]); got != (router.Services[0] == "unknown") {
			t.Errorf("the router of %s lacks pods: %t", router.Services, got)
		}
	}
	if len(a.plan.Routers) != 3 || len(a.pods.problems()) != 1 {
		t.Errorf("%d routers, and without a kubeconfig the problems are %q", len(a.plan.Routers), a.pods.problems())
	}
}
