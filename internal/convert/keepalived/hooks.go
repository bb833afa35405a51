package keepalived

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

// hook is a notify script.
type hook struct {
	*script
	name string
	// role is empty for notify itself, whose further arguments start with subject.
	role    string
	subject []string
}

// readHooks reads those of an "INSTANCE" or a "GROUP". Hooks run in the order of their
// names, so these put the one for every role last, as keepalived does.
func readHooks(s *statement, kind, prefix string) (hooks []hook) {
	for _, role := range []string{"backup", "fault", "master", "stop", ""} {
		setting := s.last(strings.TrimSuffix("notify_"+role, "_"))
		if setting == nil {
			continue
		}
		name := prefix + "-" + cmp.Or(role, "transition")
		h := hook{script: readScript(setting, s.word(1)+"-"+name), name: name, role: role}
		if h.script == nil {
			setting.ignore("it names no script")
			continue
		}
		if role == "" {
			h.subject = []string{kind, s.word(1)}
		}
		hooks = append(hooks, h)
	}
	return hooks
}

func (k hook) resolve(h *host) topology.Hook {
	resolved := topology.Hook{Command: slices.Concat(h.install(k.script), k.subject), AppendState: k.role == ""}
	if k.role != "" {
		resolved.Roles = []string{k.role}
	}
	return resolved
}
