//go:build bench && kernel && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/host/engine"
	"github.com/vipsmith/vipsmith/internal/host/serving"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/topology"
)

// BenchmarkVerdict times a check's verdict through the engine into the kernel, with every backend checked.
func BenchmarkVerdict(b *testing.B) {
	lab.RequireIPVS(b)
	var small, large samples
	for services, times := range map[int]*samples{500: &small, 5000: &large} {
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			plan := checkedPlan(b, services)
			succeed(b, lab.NewHost(b, "gw").Do(func() error {
				*times = timeVerdicts(b, plan)
				return nil
			}))
		})
	}
	reportRatio("a thousand verdicts at 5,000 services", large, "at 500", small)
}

func checkedPlan(b *testing.B, services int) *model.Plan {
	work := fleet{services: services, perFile: services, filesPerDirectory: 1, weight: 10}
	_, document := work.document(0)
	plan := fleettest.Plan(b, "gw", strings.TrimPrefix(document, "package topology\n"))
	for _, service := range plan.Services {
		service.Check = &topology.Check{Type: "tcp"}
	}
	return &model.Plan{HostPlan: plan}
}

func timeVerdicts(b *testing.B, plan *model.Plan) (times samples) {
	network, err := kernel.OpenNetwork("")
	succeed(b, err)
	defer network.Close()
	plane, err := dataplane.New(dataplane.Options{}, network, &model.Owned{})
	succeed(b, err)
	defer plane.Close()
	machine := engine.New(engine.Options{Options: serving.Options{Resync: time.Hour}}, &model.Records{
		Plan: plan, Applied: &model.Applied{History: []model.Revision{{}}}, Owned: &model.Owned{}, Orders: &model.Orders{}, Runtime: &model.Runtime{}, Pods: &model.Pods{},
	})
	var keys []model.CheckKey
	var step func(model.Event)
	step = func(event model.Event) {
		for _, effect := range machine.Step(time.Now(), event) {
			switch effect := effect.(type) {
			case model.Read:
				step(plane.Read(b.Context(), effect))
			case model.Update:
				step(plane.Update(b.Context(), effect))
			case model.Announce:
				step(model.Announced{})
			case model.WatchChecks:
				for _, watch := range effect.Add {
					keys = append(keys, watch.Key())
				}
			}
		}
	}
	step(model.Start{})
	passed := model.ChecksChanged{}
	for _, key := range keys {
		passed[key] = model.CheckStatus{State: model.Up, Answered: true}
	}
	step(passed)
	const verdicts = 1000
	for _, state := range []model.Health{model.Down, model.Up, model.Down, model.Up, model.Down} {
		before, started := machine.Snapshot().Serving.Counters.Writes, time.Now()
		for i := range verdicts {
			step(model.ChecksChanged{keys[i*len(keys)/verdicts]: {State: state, Answered: true}})
		}
		times = append(times, time.Since(started).Seconds())
		if writes := machine.Snapshot().Serving.Counters.Writes - before; writes != verdicts {
			b.Errorf("%d writes for %d verdicts", writes, verdicts)
		}
	}
	return times
}
