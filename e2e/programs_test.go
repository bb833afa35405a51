//go:build network

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// withHangingCheck has a check program that waits for its child, and notes that child's ID.
func withHangingCheck(t *testing.T, timeout string) (g *gateway, children func() []string) {
	t.Parallel()
	f, dir := newFloater(t, "http"), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "hang"), []byte("#!/bin/sh\nsleep 120 & echo $! >>children\nwait\n"), 0o700))
	f.repository.push("web", fmt.Sprintf(`services: web: {
		pools: ["main"], vip: %q, ports: main: port: 80, backends: a: address: "127.0.0.2"
		check: {type: "exec", command: ["hang"], interval: %[2]q, timeout: %[2]q}
	}`, vip, timeout))
	f.flags = append(f.flags, "--check-dir", dir)
	return f.gateway, func() []string {
		text, _ := os.ReadFile(filepath.Join(dir, "children"))
		return strings.Fields(string(text))
	}
}

func awaitChildren(t *testing.T, children func() []string, count int) {
	lab.Eventually(t, func() error {
		if len(children()) < count {
			return fmt.Errorf("the check has run %d times", len(children()))
		}
		return nil
	})
}

func TestCheckProgramsEndWithAKilledAgent(t *testing.T) {
	g, children := withHangingCheck(t, "2m")
	g.start()
	awaitChildren(t, children, 1)
	g.kill()
	lab.Eventually(t, func() error {
		if stat, err := os.ReadFile("/proc/" + children()[0] + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("it lives on: %s", stat)
		}
		return nil
	})
}

func TestAsProcessOneTheAgentReapsOrphans(t *testing.T) {
	g, children := withHangingCheck(t, "200ms")
	args := []string{"--pid", "--kill-child", "--mount-proc", binary(t), "agent", "--state-dir", g.stateDir}
	parent := g.Start(g.Command("unshare", append(args, g.flags...)...))
	awaitChildren(t, children, 10)
	childrenOf := func(pid string) (all []string) {
		lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
		for _, list := range lists {
			text, _ := os.ReadFile(list)
			all = append(all, strings.Fields(string(text))...)
		}
		return all
	}
	lab.Eventually(t, func() error {
		if left := childrenOf(childrenOf(fmt.Sprint(parent.Pid))[0]); len(left) > 3 {
			return fmt.Errorf("the agent has the children %v", left)
		}
		return nil
	})
}
