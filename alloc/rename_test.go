package alloc_test

import (
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
)

var aToC = alloc.Rename{Old: "a", New: "c"}

func TestRenamingAServiceCarriesItsValues(t *testing.T) {
	direct := committed(t).edit(services("c", "b")).update(aToC).did("updated", "updated").has("c/p", ofA)
	wantOne(t, direct.transition())

	late := committed(t).edit(services("c", "b")).update().update(aToC)
	if late.lock != direct.lock {
		t.Errorf("after a plain update, the lock is:\n%swant:\n%s", late.lock, direct.lock)
	}
	late.updateWith(collectAll)
	wantOne(t, late.transition())
}

func TestRenamingAfterTheNewValuesWereCommittedHoldsThem(t *testing.T) {
	r := committed(t).edit(services("c", "b")).update().commit().update(aToC).has("c/p", ofA)
	if strings.Count(r.lock, "released=") != 2 {
		t.Errorf("lock:\n%s", r.lock)
	}
	wantOne(t, r.transition(), `service "c": its VIP moves`)
}

func TestRenamingLeavesOlderValuesReleased(t *testing.T) {
	r := committed(t).edit(services(`a vip: "10.0.0.15"`)).update().commit()
	r.edit(services("c")).update().update(aToC).has("c/p", "10.0.0.15 #1")
}

func TestRenamingPinnedAndGroupedServices(t *testing.T) {
	r := committed(t).edit(services(`a group: "g"`, `b group: "g"`)).update().commit()
	r.edit(services(`c group: "g"`, `b group: "g"`)).update().update(aToC).has("c/p", ofA, "b/p", "10.0.0.11 #1")
	wantOne(t, r.transition())
	committed(t).edit(services(`c vip: "10.0.0.10", vrid: 1`)).update(aToC).has("c/p", ofA)
}

func TestRenamingAServiceThatSharesAnUnpinnedVIP(t *testing.T) {
	r := newRepository(t, vipA+",b", vridA+",b").edit(services("a", "b")).update().commit()
	r.edit(services("c", "b")).update().update(aToC).has("c/p", ofA, "b/p", ofA)
}

func TestRenamingBackForgetsTheName(t *testing.T) {
	r := committed(t).edit(services("c", "b")).update(aToC).commit()
	r.edit(services("a", "b")).update(alloc.Rename{Old: "c", New: "a"})
	if !strings.Contains(r.lock, vipA+" formerly=c\n") {
		t.Errorf("lock:\n%s", r.lock)
	}
}

var (
	pToQ = alloc.Rename{Pool: true, Old: "p", New: "q"}
	inQ  = services(`a pools: ["q"]`, `b pools: ["q"]`)
)

func renamedPool(segment string) string {
	return `pools: {p: remove: true, q: {cluster: "site", segment: "` + segment + `", addresses: "10.0.0.10..10.0.0.19"}}`
}

func TestRenamingAPoolCarriesItsValues(t *testing.T) {
	for _, segment := range []string{"site", "vlan7"} {
		direct := committed(t).edit(renamedPool(segment), inQ).update(pToQ).has("a/q", ofA, "b/q", ofB)
		late := committed(t).edit(renamedPool(segment), inQ).update().update(pToQ)
		if late.lock != direct.lock {
			t.Errorf("after a plain update, the lock is:\n%swant:\n%s", late.lock, direct.lock)
		}
		wantOne(t, late.transition())
	}
}

func TestRenamingAPoolDoesNotReviveWhatItHeld(t *testing.T) {
	r := committed(t).edit(services(`a vip: "10.0.0.15"`, "b")).update().commit()
	r.edit(renamedPool("site"), inQ).update().update(pToQ).has("a/q", "10.0.0.15 #1")
}

func TestWrongRenamesAreRefused(t *testing.T) {
	r := committed(t).edit(services("b", "c"))
	for rename, message := range map[alloc.Rename]string{
		{Old: "b", New: "c"}:             `--rename b=c: service "b" still exists`,
		{Old: "a", New: "d"}:             `there is no service "d"`,
		{Old: "x", New: "c"}:             `the lock has no values of service "x"`,
		{Pool: true, Old: "x", New: "p"}: `--rename pools.x=p: the lock has no values of pool "x"`,
	} {
		wantOne(t, r.try(alloc.Options{Renames: []alloc.Rename{rename}}), message)
	}
}
