package keepalivedconf

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

func backendVariables(target netip.AddrPort) []string {
	return []string{fmt.Sprint("VIPSMITH_BACKEND_ADDRESS=", target.Addr()), fmt.Sprint("VIPSMITH_BACKEND_PORT=", target.Port())}
}

// programLine is commandLine for a command from the documents.
func (c *config) programLine(keyword string, variables, command []string) (line, refusal string) {
	program, refusal := c.findProgram(command[0])
	if refusal != "" {
		return "", refusal
	}
	return c.commandLine(keyword, variables, append([]string{program}, command[1:]...))
}

// commandLine returns the directive that runs a command, or the reason why there is none.
func (c *config) commandLine(keyword string, variables, command []string) (line, refusal string) {
	line = keyword + " " + quoteCommand(draft.WithEnvironment(variables, command))
	if !fits(line) || strings.Contains(strings.Join(command, ""), "\x00") {
		return "", "it is too long for a line of keepalived's, or holds a zero byte"
	}
	c.runsPrograms = true
	return line, ""
}

// findProgram keeps to the check directory as the agent does, so that being able
// to push does not mean being root on the gateway.
func (c *config) findProgram(name string) (program, refusal string) {
	program = path.Clean(name)
	if !path.IsAbs(name) {
		program = path.Join(c.dirs.Check, name)
	}
	switch {
	case c.dirs.Check == "":
		return "", "no --check-dir was given"
	case slices.Contains(strings.Split(name, "/"), ".."), !strings.HasPrefix(program, strings.TrimSuffix(path.Clean(c.dirs.Check), "/")+"/"):
		return "", "its program is outside --check-dir"
	case strings.Contains(program, "="):
		// env would take it for a variable, and run the next argument.
		return "", `its program's path holds "="`
	}
	return program, ""
}
