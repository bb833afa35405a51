package alloc_test

import (
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
)

func TestTheBasesOwnerWinsAConflict(t *testing.T) {
	ours, theirs := vipB+"\n"+vridB, strings.ReplaceAll(vipB+"\n"+vridB, "=b", "=A")
	const stale = "site vip 10.0.0.19 pool=p services=A"
	for name, lines := range map[string][]string{
		"merge":          {"<<<<<<< HEAD", theirs, "=======", ours, ">>>>>>> main"},
		"diff3":          {"<<<<<<< HEAD", theirs, "||||||| 1234567", stale, "=======", ours, ">>>>>>> main"},
		"nested":         {"<<<<<<< HEAD", theirs, "||||||| merged", "<<<<<<<<< 1", "=========", stale, ">>>>>>>>> 2", stale, "=======", ours, ">>>>>>> main"},
		"both kept":      {theirs, ours},
		"the other side": {theirs},
	} {
		t.Run(name, func(t *testing.T) {
			r := committed(t).edit(services("A", "a", "b"))
			r.lock = lockOf(append(lines, vipA, vridA)...)
			if !r.verify().HasErrors() {
				t.Error("the lock verifies")
			}
			r.update().has("a/p", ofA, "b/p", ofB)
			if strings.Contains(r.lock, stale) {
				t.Errorf("the ancestor's line is back:\n%s", r.lock)
			}
			wantOne(t, r.transition())
		})
	}
}

func TestWithNoBaseAPinWinsAConflict(t *testing.T) {
	r := newRepository(t, vipA, strings.Replace(vipA, "=a", "=b", 1)).edit(services("a", `b vip: "10.0.0.10", vrid: 2`))
	r.update().has("b/p", "10.0.0.10 #2")
}

func TestAServiceThatBothSidesAddedKeepsTheBasesValues(t *testing.T) {
	r := committed(t)
	r.lock = lockOf(vipA, vipB, vridA, vridB, "site vip 10.0.0.12 pool=p services=a", "site vrid4 3 pool=p services=a")
	if found := r.verify(); len(found.Errors()) != 2 || !strings.Contains(found.String(), `gives service "a" both vip 10.0.0.10 and vip 10.0.0.12`) {
		t.Error(found)
	}
	r.base = parse(t, lockOf("site vip 10.0.0.12 pool=p services=a", "site vrid4 3 pool=p services=a"))
	r.update().has("a/p", "10.0.0.12 #3")
}

func TestARenameSurvivesAConflict(t *testing.T) {
	r := committed(t).edit(services("c", "b"))
	renamed := strings.ReplaceAll(vipA+"\n"+vridA, "=a", "=c formerly=a")
	r.lock = lockOf("<<<<<<< HEAD", vipA, vridA, "=======", renamed, ">>>>>>> rename", vipB, vridB)
	r.update().has("c/p", ofA)
	wantOne(t, r.transition())
}

func TestMembersThatBothSidesAddedStayInTheGroup(t *testing.T) {
	r := newRepository(t, vipA, vipB, vridA+" group=g", "site vrid4 1 pool=p services=b group=g")
	r.edit(services(`a group: "g"`, `b group: "g"`)).update().has("a/p", ofA, "b/p", "10.0.0.11 #1")
}

func TestDamagedLinesComeBackFromTheBase(t *testing.T) {
	for line, reason := range map[string]string{
		"site vip":                               "expected a segment, a kind and a value",
		"site vip 10.0.0.1O pool=p services=a":   "is not an IP address",
		"site vip fe80::1%1 pool=p services=a":   "is not an IP address",
		"site vrid4 0 pool=p services=a":         "is not a VRID from 1 to 255",
		"site vrid4 256 pool=p services=a":       "is not a VRID from 1 to 255",
		"site vrid 1 pool=p services=a":          "is not vip, vrid4 or vrid6",
		"site vip 10.0.0.10 pool=p":              "expected pool= and services=",
		"site vip 10.0.0.10 pool=p services=a/b": "is not a name",
	} {
		r := committed(t)
		r.lock = lockOf(line, vipB, vridA, vridB)
		wantOne(t, r.verify(), "vipsmith.lock:2:1: this line of the lock is invalid", reason, `run "vipsmith lock"`)
		wantOne(t, r.try(alloc.Options{}), "warning: repaired")
		r.did("restored").has("a/p", ofA)
	}
}

func TestAStrayWordMovesNothingEvenWithNoBase(t *testing.T) {
	for _, word := range []string{"x", "owner=me", "pool=q", "released=yesterday", "group=?"} {
		r := newRepository(t, vipA+" "+word, vridA).edit(services("a"))
		wantOne(t, r.verify(), "this line of the lock is invalid")
		r.update().has("a/p", ofA)
	}
}

func TestADeletedLockComesBackFromTheBase(t *testing.T) {
	r := committed(t)
	r.lock = ""
	r.update().has("a/p", ofA, "b/p", ofB)
}

func TestAValueThatWasHandedOverOnPurposeStaysSo(t *testing.T) {
	r := committed(t).edit(services(`a vip: "10.0.0.11", vrid: 2`, `b vip: "10.0.0.10", vrid: 1`))
	r.updateWith(collectAll).update().did().has("a/p", ofB, "b/p", ofA)
}
