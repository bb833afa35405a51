package alloc_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/alloc"
)

var collectAll = alloc.Options{Collect: true}

func numbered(count int, fields string) string {
	return fmt.Sprintf("import \"list\"\nfor i in list.Range(0, %d, 1) {services: \"s\\(i)\": {pools: [\"p\"], %s}}", count, fields)
}

func TestTheFileIsSortedBySegmentAndValue(t *testing.T) {
	r := newRepository(t).edit(`pools: q: {cluster: "site", segment: "dmz", addresses: "10.0.0.9..10.0.0.10, 2001:db8::/64"}`,
		services("web", `mail pools: ["q"], vip: "10.0.0.10, 10.0.0.9, 2001:db8::1", vrid: 100, group: "g"`)).update()
	want := `# VIPs and VRIDs, written by "vipsmith lock". Commit this file.
# After a merge conflict, run "vipsmith lock" again.
version 1
dmz vip 10.0.0.9 pool=q services=mail
dmz vip 10.0.0.10 pool=q services=mail
dmz vip 2001:db8::1 pool=q services=mail
dmz vrid4 100 pool=q services=mail group=g
dmz vrid6 100 pool=q services=mail group=g
site vip 10.0.0.15 pool=p services=web
site vrid4 16 pool=p services=web
`
	if diff := cmp.Diff(want, r.lock); diff != "" {
		t.Error(diff)
	}
	r.did("recorded", "recorded", "recorded", "recorded", "recorded", "allocated", "allocated")
}

func TestPinsAreReservedBeforeAnythingIsAllocated(t *testing.T) {
	hashed := newRepository(t).edit(services("a")).update().values()["a/p"]
	vip, vrid, _ := strings.Cut(hashed, " #")
	r := newRepository(t).edit(services("a", fmt.Sprintf("z vip: %q, vrid: %s", vip, vrid))).update().has("z/p", hashed)
	if got := r.values()["a/p"]; strings.Contains(got, vip) || strings.HasSuffix(got, "#"+vrid) {
		t.Errorf("a has %s too", got)
	}
}

func TestUnpinningKeepsTheValues(t *testing.T) {
	r := newRepository(t).edit(services(`a vip: "10.0.0.17", vrid: 51`)).update()
	r.edit(services("a")).update().did().has("a/p", "10.0.0.17 #51")
	r.edit(services(`a vip: "10.0.0.17..10.0.0.19"`)).update()
	r.edit(services("a")).update().did("released", "released").has("a/p", "10.0.0.17 #51")
}

func TestAPinNeverEvicts(t *testing.T) {
	r := committed(t)
	r.edit(services("a", "b", `c vip: "10.0.0.10"`)).refuses(`2.cue:4:`, `service "c": vip 10.0.0.10 on segment "site" belongs to service "a"`, "vipsmith.lock:4:1: recorded here")
	r.edit(services("a", "b vrid: 1")).refuses(`service "b": vrid 1 on segment "site" belongs to service "a"`)
	r.edit(services("b", `c vip: "10.0.0.10"`)).refuses(`is held for service "a"`, "--rename a=c")
	r.edit(services("b", "c vrid: 1")).refuses(`is held for service "a"`)
	r.updateWith(collectAll)
	if !strings.HasSuffix(r.values()["c/p"], "#1") {
		t.Errorf("c lacks the freed VRID:\n%s", r.lock)
	}
}

func TestNewcomersAndRemovalsLeaveTheOthersAlone(t *testing.T) {
	const small = `pools: p: addresses: "10.0.0.10..10.0.0.13"`
	r := newRepository(t).edit(small, services("b", "c", "d")).update()
	before := r.values()
	r.edit(small, services("a", "b", "c", "d")).update()
	r.edit(small, services("d", "b", "a")).update().has("b/p", before["b/p"], "d/p", before["d/p"])
	r.edit(small, services("A", "a", "b", "d")).refuses(`service "A" needs an ipv4 VIP, but pool "p" is exhausted`, "--gc")
	r.updateWith(collectAll).has("b/p", before["b/p"], "d/p", before["d/p"])
}

func TestVRIDsRunOutByName(t *testing.T) {
	const large = `pools: p: {addresses: "10.1.0.0/16", vrrp: excludeVRIDs: [7]}`
	r := newRepository(t).edit(large, numbered(254, "")).update()
	if strings.Contains(r.lock, "vrid4 7 ") || strings.Contains(r.lock, "vrid4 0 ") || !strings.Contains(r.lock, "vrid4 255 ") {
		t.Errorf("wrong VRIDs in:\n%s", r.lock)
	}
	r.edit(large, numbered(254, ""), services("late")).refuses(`service "late" needs an ipv4 VRID in pool "p", but segment "site" has none left`)
}

func TestAHalfOpenRangeAndAnAddressHold256(t *testing.T) {
	const pool = `pools: p: addresses: "192.168.0.1-192.168.1.0, 10.0.1.0"`
	many, pinned := numbered(255, `group: "g"`), services(`z vip: "192.168.0.255"`)
	r := newRepository(t).edit(pool, many, pinned).update()
	want := "[{p 10.0.1.0 192.168.0.255 256 256 0 2 0}]"
	if got := fmt.Sprint(r.outcome.Use); got != want || strings.Contains(r.lock, "192.168.1.0") {
		t.Errorf("use %s, want %s", got, want)
	}
	r.edit(pool, many, pinned, services("late")).refuses(`service "late"`, "exhausted")
	r.edit(pool, many).update().did("released", "released")
	r.edit(pool, many, services(`late group: "g"`)).updateWith(collectAll)
	if !strings.HasPrefix(r.values()["late/p"], "192.168.0.255 ") {
		t.Errorf("late has %s", r.values()["late/p"])
	}
}

func TestShrinkingFromUnderALiveValueIsRefused(t *testing.T) {
	r := committed(t)
	for layer, message := range map[string]string{
		`pools: p: addresses: "10.0.0.11..10.0.0.19"`: `pool "p" no longer offers 10.0.0.10, which is the VIP of service "a"`,
		`pools: p: exclude: "10.0.0.10"`:              `no longer offers 10.0.0.10`,
		`gateways: gw2: address: "10.0.0.10"`:         `2.cue:2:`,
		`pools: p: vrrp: excludeVRIDs: [9, 1]`:        `ipv4 vrid 1 on segment "site" is excluded, but belongs to service "a"`,
	} {
		r.edit(layer, services("a", "b")).refuses(message)
		wantOne(t, r.verify(), message)
	}
	// The way out that the messages give must work although the base has the lines.
	r.lock = lockOf(vipB, vridB)
	r.edit(`pools: p: {exclude: "10.0.0.10", vrrp: excludeVRIDs: [1]}`, services("a", "b")).update().did("allocated", "allocated")
}

func TestShrinkingFromUnderAHeldValueIsNot(t *testing.T) {
	const shrunk = `pools: p: {exclude: "10.0.0.10", vrrp: excludeVRIDs: [1]}`
	r := committed(t).edit(shrunk, services("b")).update()
	r.edit(shrunk, services("a", "b")).update().did("allocated", "allocated")
}

func TestReleasedValuesAreHeldUntilCollected(t *testing.T) {
	r := committed(t).edit(services("b")).update().did("released", "released").commit()
	r.edit(services("a", "b")).update().did("restored", "restored").has("a/p", ofA)
	r.edit(services("b")).update()

	week := alloc.Options{Collect: true, OlderThan: 7 * 24 * time.Hour}
	r.now = r.now.Add(week.OlderThan - 2*time.Hour)
	r.updateWith(week).did()
	r.update().did()
	r.updateWith(week).did("freed", "freed").has("b/p", ofB)
}

func TestAValueOfTheBaseIsTheLastToBeReused(t *testing.T) {
	first := newRepository(t).edit(services("c")).update()
	r := newRepository(t, strings.ReplaceAll(first.lock, "=c", "=a")).edit(services("a")).update().commit()
	r.edit(services("c")).updateWith(collectAll)
	wantOne(t, r.transition())
}

func TestJoiningAndLeavingAGroup(t *testing.T) {
	r := committed(t).edit(services("a", `b group: "g"`)).update().has("a/p", ofA, "b/p", ofB)
	r.edit(services(`a group: "g"`, `b group: "g"`)).update().has("a/p", "10.0.0.10 #2", "b/p", ofB)
	r.edit(services("a", `b group: "g"`)).update().has("a/p", ofA, "b/p", ofB)

	r.edit(services(`a group: "h"`, `b group: "h"`)).update().has("a/p", ofA, "b/p", "10.0.0.11 #1")
	r.edit(services(`a group: "renamed"`, `b group: "renamed"`)).update().has("a/p", ofA)
	r.edit(services("a", "b")).update().has("a/p", ofA, "b/p", ofB)
}

func TestADissolvedGroupGivesEachItsOwnVRIDBack(t *testing.T) {
	r := newRepository(t, vipA, vipB, "site vrid4 1 pool=p services=b", "site vrid4 2 pool=p services=a")
	r.edit(services(`a group: "g"`, `b group: "g"`)).update()
	r.edit(services("a", "b")).update().has("a/p", "10.0.0.10 #2", "b/p", "10.0.0.11 #1")
}

func TestAGroupKeepsItsVRIDWhenAllMembersChange(t *testing.T) {
	r := committed(t).edit(services(`a group: "g"`)).update().commit()
	r.edit(services(`c group: "g", vip: "10.0.0.15"`)).update().has("c/p", "10.0.0.15 #1")
	wantOne(t, r.transition())
}

func TestSharingAVIPSharesItsVRID(t *testing.T) {
	r := committed(t).edit(services(`a vipFrom: "b"`, "b")).update().has("a/p", ofB, "b/p", ofB)
	r.edit(services("a", "b")).update().has("a/p", ofA)
	r.edit(services(`a vip: "10.0.0.11"`, `b vip: "10.0.0.11"`)).update().has("a/p", ofB, "b/p", ofB)
	r.edit(services("a", "b")).update().did().has("a/p", ofB, "b/p", ofB)
	r.edit(services("a", `b vip: "10.0.0.15"`)).update().has("a/p", ofB)
	if strings.HasSuffix(r.values()["b/p"], "#2") {
		t.Errorf("b still shares the VRID:\n%s", r.lock)
	}
}

func TestServicesOfOneVRIDMustAgree(t *testing.T) {
	r := newRepository(t)
	r.edit(services(`a group: "g"`, `b group: "g", gatewaySelector: "name=gw1"`)).refuses(`service "b" and service "a" share a VRID in pool "p", but select different gateways`)
	r.edit(services("a vrid: 1", `b vipFrom: "a", vrid: 2`)).refuses("but pin 2 and 1")
	r.edit(services(`a vip: "10.0.0.10", syncGroup: "x"`, `b vip: "10.0.0.10", syncGroup: "y"`)).refuses("different sync groups")
}

func TestDualStackInASlash64(t *testing.T) {
	const pool = `pools: p: addresses: "2001:db8::/64, 2001:db9::/32, 10.0.0.10"`
	r := newRepository(t).edit(pool, services("a vrid: 9", `b families: ["ipv4"], vip: "10.0.0.10", vrid: 9`)).update()
	vip6, _, _ := strings.Cut(r.values()["a/p"], " ")
	if !netip.MustParsePrefix("2001:db8::/64").Contains(netip.MustParseAddr(vip6)) || r.outcome.Use[1].Size.String() != "79228162532711081667253501952" {
		t.Errorf("a has %s, of %v", vip6, r.outcome.Use)
	}
	r.edit(pool, services(`a vrid: 9, families: ["ipv4", "ipv6"]`)).updateWith(collectAll).has("a/p", "10.0.0.10 "+vip6+" #9 #9")
}

const secondCluster = `
clusters: other: {}
gateways: gw3: {cluster: "other", address: "10.0.0.3"}
pools: q: {cluster: "other", addresses: "10.0.0.20..10.0.0.29"}`

func TestAVRIDIsUniquePerSegment(t *testing.T) {
	a, b := services("a vrid: 51"), services(`b pools: ["q"], vrid: 51`)
	newRepository(t).edit(secondCluster, a, b, `pools: q: segment: "site"`).
		refuses(`4.cue:2:`, `vrid 51 on segment "site" belongs to service "a" in pool "p"`, "3.cue:2:")
	newRepository(t).edit(secondCluster, a, `pools: q: {segment: "site", vrrp: excludeVRIDs: [51]}`).refuses("belongs to a foreign router", "4.cue:2:")

	const sameAddresses = `pools: {p: addresses: "10.0.0.10", q: addresses: "10.0.0.10"}`
	newRepository(t).edit(secondCluster, a, b, sameAddresses).update().has("a/p", "10.0.0.10 #51", "b/q", "10.0.0.10 #51")
}

func TestGatewaysAddressesAreNeverAllocated(t *testing.T) {
	const pool = `pools: p: addresses: "10.0.0.0/29"`
	r := newRepository(t).edit(pool, numbered(4, "")).update()
	if use := r.outcome.Use[0]; use.First.String() != "10.0.0.3" || use.Last.String() != "10.0.0.6" || use.VIPs != 4 {
		t.Errorf("use %v", use)
	}
	r.edit(pool, numbered(5, "")).refuses(`service "s4"`, "exhausted")
	newRepository(t).edit(`pools: p: addresses: "10.0.0.1"`, services("a")).refuses("exhausted")
}

func TestOnlyVRRPPoolsHaveVRIDs(t *testing.T) {
	r := committed(t).edit(`pools: p: announce: "static"`, services("a", "b")).update().did("released", "released").has("a/p", "10.0.0.10")
	r.edit(services("a", "b")).update().has("a/p", ofA)
}

func TestValuesFollowAPoolToAnotherSegmentOrName(t *testing.T) {
	committed(t).edit(`pools: p: segment: "vlan7"`, services("a", "b")).update().has("a/p", ofA, "b/p", ofB)
	const split = `pools: {p: addresses: "10.0.0.11", q: {cluster: "site", addresses: "10.0.0.10"}}`
	r := committed(t).edit(split, services(`a pools: ["q"]`, "b")).update().has("a/q", ofA, "b/p", ofB)
	wantOne(t, r.transition())
}
