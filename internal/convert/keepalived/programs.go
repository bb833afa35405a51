package keepalived

import (
	"math"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// script is a command line that keepalived runs.
type script struct {
	*statement
	words []string
	// variables are those that "render --format keepalived" put before it.
	variables map[string]string
	// wrapper names the program that has to run it, if it cannot be installed as it is.
	wrapper string
	// differs says that another host has another command in its place.
	differs bool
}

// readScript returns nil for a keyword that has no command.
func readScript(s *statement, wrapper string) *script {
	arguments := s.quotedArguments()
	if len(arguments) == 0 {
		return nil
	}
	variables, words := draft.CutEnvironment(splitQuoted(arguments[0]))
	if len(words) == 0 || words[0] == "" {
		return nil
	}
	return &script{statement: s, words: words, variables: variables, wrapper: draft.Name(wrapper)}
}

// port is the one that a rendered check hands to its program, or zero.
func (s *script) port() uint16 {
	port, err := strconv.ParseUint(s.variables["VIPSMITH_BACKEND_PORT"], 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}

// isLike reports whether two scripts do the same, as "pidof x" and "/bin/pidof x" do.
func (s *script) isLike(other *script) bool {
	timing := topology.Tracker{Check: topology.Check{Timeout: math.MaxInt64}}
	mine, _, isBuiltIn := builtIn(s.words, timing)
	theirs, _, isBuiltInToo := builtIn(other.words, timing)
	return slices.Equal(s.words, other.words) || (isBuiltIn && isBuiltInToo && reflect.DeepEqual(mine, theirs))
}

// generalTool matches the programs whose arguments can make them do anything, wherever they lie.
var generalTool = regexp.MustCompile(`^((ba|da|z|k|c|a|fi)?sh|busybox|python|perl|ruby|node|php|lua|[gm]?awk|env|sudo|su|doas|timeout|flock|nice|nohup|xargs|find|` +
	`curl|wget|socat|nc|ncat|ssh|kubectl|docker|podman|aws|gcloud|az|psql|mysql|mariadb|redis-cli|etcdctl)[0-9.]*$`)

// isSystemTool tells a program that came with the host from one that was written for keepalived.
func isSystemTool(program string) bool {
	if slices.Contains([]string{".sh", ".bash", ".py", ".pl", ".rb"}, path.Ext(program)) {
		return false
	}
	return generalTool.MatchString(path.Base(program)) || slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, path.Dir(program)) || !path.IsAbs(program)
}

// install returns the command by which the agent finds a script, and says what to put where.
// The note leaves the arguments out, since they may hold a password.
func (h *host) install(s *script) []string {
	const limits = "it runs as the agent's user, with no capabilities"
	// In the check directory, a shell or curl would do whatever a commit says.
	if s.differs || isSystemTool(s.words[0]) {
		name := h.programName("wrapper "+s.text, s.wrapper)
		s.report.Warnf(s.at, "%s: write a script %q in the agent's --check-dir, which runs this command with any further arguments", s.keyword(), name).Fix(limits)
		return []string{name}
	}
	name := h.programName(s.words[0], path.Base(s.words[0]))
	s.report.Warnf(s.at, "%s: install %s as %q in the agent's --check-dir", s.keyword(), draft.Quote(s.words[0]), name).Fix(limits)
	return append([]string{name}, s.words[1:]...)
}

// programName keeps two programs of one name apart.
func (h *host) programName(identity, wanted string) string {
	if h.programs == nil {
		h.programs, h.programNames = map[string]string{}, draft.Names{}
	}
	if h.programs[identity] == "" {
		h.programs[identity] = h.programNames.Take(wanted)
	}
	return h.programs[identity]
}
