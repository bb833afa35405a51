package alloc_test

import (
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
)

func TestTransitionsThatDisturbTraffic(t *testing.T) {
	const secondPool = `pools: q: {cluster: "site", addresses: "10.0.0.20"}` + "\n"
	for _, c := range []struct{ services, mover, want string }{
		{services(`a vip: "10.0.0.15"`, "b"), "a", `service "a": its VIP moves from 10.0.0.10 to 10.0.0.15`},
		{services(`a vipFrom: "b"`, "b"), "a", "its VIP moves from 10.0.0.10 to 10.0.0.11"},
		{secondPool + services(`a pools: ["q"]`, "b"), "a", "its VIP moves from 10.0.0.10 to 10.0.0.20"},
		{services("a vrid: 9", "b"), "a", `vip 10.0.0.10 on segment "site" changes its VRID from 1 to 9`},
		{services(`a group: "g"`, `b group: "g"`), "b", "changes its VRID from 2 to 1"},
		{services(`c vip: "10.0.0.10"`, "b"), "c", `service "c": vip 10.0.0.10 on segment "site" comes straight from service "a"`},
		{services("c vrid: 1", "b"), "c", `ipv4 vrid 1 on segment "site" comes straight from service "a"`},
	} {
		t.Run(c.want, func(t *testing.T) {
			r := committed(t).edit(c.services).updateWith(collectAll)
			wantOne(t, r.transition("other"), c.want, "--allow-move "+c.mover)
			wantOne(t, r.transition(c.mover))
			wantOne(t, alloc.CheckTransition(alloc.Recorded(r.base), r.outcome.Assignment, nil), c.want)
		})
	}
}

func TestTransitionsThatDoNot(t *testing.T) {
	for _, documents := range [][]string{
		{services("b", "c")},
		{services(`a vip: "10.0.0.10, 10.0.0.15", vrid: 1`, `b group: "g"`, `c group: "g"`, `d vipFrom: "a"`)},
		{services("a", "b"), `pools: p: segment: "vlan7"`},
		{services("a", "b"), `pools: p: announce: "static"`},
		{secondCluster, services(`a pools: ["q"]`, "b")},
	} {
		wantOne(t, committed(t).edit(documents...).update().transition())
	}
}

func TestAValueMayChangeOwnersOverTwoCommits(t *testing.T) {
	r := committed(t).edit(services("b")).update().commit()
	wantOne(t, r.edit(services("b", `c vip: "10.0.0.10", vrid: 1`)).updateWith(collectAll).transition())
}

func TestManyVIPsOfOneServiceGiveOneMessage(t *testing.T) {
	r := newRepository(t).edit(services(`a vip: "10.0.0.10..10.0.0.19", vrid: 1`)).update().commit()
	wantOne(t, r.edit(services(`a vip: "10.0.0.10..10.0.0.19", vrid: 2`)).update().transition(), "vip 10.0.0.10 ")
}

func TestANewPoolAndSegmentDoNotHideANewVRID(t *testing.T) {
	r := committed(t).edit(renamedPool("vlan7"), strings.Replace(services(`a pools: ["q"]`), "]", `], vip: "10.0.0.10", vrid: 9`, 1))
	wantOne(t, r.update().transition(), "changes its VRID from 1 to 9")
}
