package admission

import (
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
)

// revisionOf takes each source's commit, with "+" between them.
func revisionOf(text string) model.Revision {
	commits := strings.Split(text, "+")
	return model.Revision{Commit: commits[0], Commits: commits}
}

func TestAWaveGoesBackByOneCommitOnly(t *testing.T) {
	const wave = "waves/main/rest"
	for _, c := range []struct {
		name, applied, candidate, branch string
		want                             bool
	}{
		{"the one before", "a b c", "b", wave, true},
		{"an older one", "a b c", "a", wave, false},
		{"a second step", "a b c b", "a", wave, false},
		{"one that the host skipped", "a c", "b", wave, false},
		{"a host's first commit", "b", "a", wave, false},
		{"nothing applied", "", "a", wave, false},
		{"a local edit since", "a b b", "a", wave, true},
		{"a tag, or no waves", "a b", "a", "", false},
		{"another source has moved since", "a+x b+x b+y", "a+y", wave, true},
		{"another source goes back", "a+x a+y", "a+x", wave, false},
		{"both go back", "a+x b+y", "a+x", wave, false},
		{"a source is added", "a b", "a+x", wave, false},
	} {
		m := &Machine{State: State{Applied: &model.Applied{}, LastAttempt: &model.Attempt{Branch: c.branch}}}
		for text := range strings.FieldsSeq(c.applied) {
			m.Applied = m.Applied.With(revisionOf(text))
		}
		if got := m.isWaveGoingBack(&model.Candidate{Revision: revisionOf(c.candidate)}); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
