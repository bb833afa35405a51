package trial

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/vipsmith/vipsmith/internal/model"
)

// maxMistakes bounds what is saved. One is enough to hold a commit.
const maxMistakes = 32

// Mistakes returns what has been confirmed so far.
func (t *Trial) Mistakes() (mistakes []model.Mistake) {
	for _, test := range t.backends {
		if test.isConfirmed && len(mistakes) < maxMistakes {
			mistakes = append(mistakes, test.mistake)
		}
	}
	return mistakes
}

// confirm keeps the old backends' states, so that no later outage lets the commit in.
func (t *backendTest) confirm(ps *probes) {
	t.mistake = model.Mistake{Frontend: t.before.Frontend.String(), Change: t.changeAt(slices.IndexFunc(t.next, func(b newBackend) bool { return b.state() == model.Down }))}
	for i := range t.old {
		t.old[i].frozen = model.Down
		if t.old[i].state() == model.Up {
			t.old[i].frozen, t.mistake.Passed = model.Up, append(t.mistake.Passed, t.before.Backends[i].Address)
		}
		t.releaseOld(i, ps)
	}
}

// recall confirms a test at once if it repeats a known mistake.
func (t *backendTest) recall(known []model.Mistake) {
	at := slices.IndexFunc(known, func(m model.Mistake) bool { return m.Frontend == t.before.Frontend.String() })
	if at < 0 || !t.hasChange(known[at].Change) {
		return
	}
	t.mistake, t.isConfirmed, t.probesOld = known[at], true, true
	passed := model.SetOf(t.mistake.Passed)
	for i := range t.old {
		t.old[i].frozen = model.Down
		if passed[t.before.Backends[i].Address] {
			t.old[i].frozen = model.Up
		}
	}
}

func (t *backendTest) hasChange(change string) bool {
	for i := range t.next {
		if t.changeAt(i) == change {
			return true
		}
	}
	return t.changeAt(none) == change
}

// changeAt names what a new backend is asked, or else the quorum.
func (t *backendTest) changeAt(i int) string {
	if i == none {
		return fmt.Sprint("quorum ", t.after.Quorum)
	}
	backend := &t.after.Backends[i]
	target := model.Target{Address: backend.Address}
	if check := t.after.CheckOf(backend); check != nil {
		target.Check = paced(*check, 0)
	}
	return fmt.Sprintf("%s %.8x", backend.Destination(), sha256.Sum256([]byte(target.Key())))
}
