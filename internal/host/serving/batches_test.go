package serving_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/host/serving"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// bulk is more services than one batch takes.
func bulk(fields string) string {
	var text strings.Builder
	for i := range 800 {
		fmt.Fprintf(&text, `services: s%d: {vip: "198.18.%d.%d", ports: p: port: 80, %s`+"\n", i, i/250, i%250+1, fields)
		for backend := range 10 {
			fmt.Fprintf(&text, `backends: b%d: address: "10.0.0.%d"`+"\n", backend, backend+1)
		}
		text.WriteString("}\n")
	}
	return text.String()
}

func TestALargeLoadKeepsTheSavedPodsOfItsLastService(t *testing.T) {
	const pods = `services: %[1]s: {vip: %[2]q, ports: p: port: 80, kubernetes: endpoints: true}`
	ready := []render.Endpoint{{Address: netip.MustParseAddr("10.9.0.1"), Ports: []render.EndpointPort{{Name: "p", Protocol: topology.TCP, Port: 80}}}}
	h := &host{t: t, now: time.Unix(1e9, 0)}
	h.machine = serving.New(serving.Options{Resync: time.Hour}, &model.Records{
		Owned: &model.Owned{}, Runtime: &model.Runtime{}, Pods: &model.Pods{Endpoints: render.Endpoints{"default/a": ready, "default/z": ready}},
	})
	h.step(model.Start{})
	h.step(serving.Change{Plan: fleettest.Plan(t, "gw", bulk(""), fmt.Sprintf(pods, "a", "192.0.2.1"), fmt.Sprintf(pods, "z", "203.0.113.1"))})
	if last := h.table[len(h.table)-1]; len(last.Destinations) != 1 || len(h.machine.Pods().Endpoints) != 2 {
		t.Errorf("the last service is %+v, and the record %+v", last, h.machine.Pods())
	}
}

// The dataplane builds its rules from the services of the first update.
func TestTheFirstUpdateHasEveryServiceThatMayBeRunning(t *testing.T) {
	plan := fleettest.Plan(t, "gw", bulk(""), `services: z: {vip: "203.0.113.1", snat: true, ports: p: port: 80, backends: a: address: "10.0.0.1"}`)
	running := plan.Table()[800:]
	for name, reading := range map[string]model.TableRead{"in batches": {Table: running}, "unread": {Err: errors.New("no reading")}} {
		machine := serving.New(serving.Options{Resync: time.Hour}, &model.Records{Owned: &model.Owned{}, Runtime: &model.Runtime{}, Pods: &model.Pods{}})
		machine.Step(time.Time{}, model.Start{})
		machine.Step(time.Time{}, serving.Change{Plan: plan})
		effects := machine.Step(time.Time{}, reading)
		update := effects[len(effects)-1].(model.Update)
		if last := update.Services[len(update.Services)-1]; last.Planned.Name != "z" || len(last.Table.Destinations) != 1 || (reading.Err != nil && len(update.Operations) > 0) {
			t.Errorf("%s: the last service is %+v, with %d operations", name, last, len(update.Operations))
		}
	}
}
