package main

import (
	"context"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

// serveStatus returns the state directory of a stand-in for the agent.
func serveStatus(t *testing.T, s *status.Status) string {
	dir := t.TempDir()
	listener, err := control.Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() {
		control.Serve(t.Context(), listener, func(context.Context, model.Request) control.Reply { return control.Reply{Status: s} })
	})
	t.Cleanup(server.Wait)
	return dir
}

func TestExplainAddsWhatTheAgentKnows(t *testing.T) {
	t.Parallel()
	repository := gittest.New(t)
	repository.Write("layers/1/a.cue", `package topology
clusters: site: {}
gateways: {gw: {cluster: "site", address: "192.0.2.2"}, other: {cluster: "site", address: "192.0.2.3"}}
services: web: {vip: "203.0.113.1", ports: http: port: 80, backends: {a: address: "10.1.0.1", b: address: "10.1.0.2"}}`)
	commit := repository.Commit("Start")

	now := time.Now()
	calm := func() *status.Status {
		return &status.Status{
			Host: "gw", Time: now, Sources: []string{"file:///lb"}, Applied: &model.Commit{Commit: commit},
			Services: []status.Service{{Name: "web", Frontend: "tcp 203.0.113.1:80", Quorum: true, Backends: []status.Backend{
				{Name: "a", Address: netip.MustParseAddrPort("10.1.0.1:80"), Weight: 10},
				{Name: "b", Address: netip.MustParseAddrPort("10.1.0.2:80"), Weight: 10},
			}}},
		}
	}
	troubled, then := calm(), now.Add(-time.Minute)
	troubled.Applied = &model.Commit{Commit: strings.Repeat("a", 40), Subject: "Older"}
	troubled.Rejected = &model.Rejection{Commit: model.Commit{Commit: "files-1"}, Reason: "bad \x1b[2J"}
	troubled.Hold = &model.Hold{Reason: "incident", Since: then}
	troubled.Drains = []model.Drain{{Service: "web", Backend: "b", Reason: "new disk", Since: then}}
	troubled.Drift = &model.Drift{Time: then, Count: 2, Operations: []string{"add service tcp 203.0.113.1:80: wlc", "add service tcp 203.0.113.1:8080: wlc"}}
	troubled.Services[0].Quorum = false
	troubled.Services[0].Backends[0].Health = &model.CheckStatus{State: model.Down, Since: then, LastError: "connection refused"}
	troubled.Services[0].Backends[1].Drained, troubled.Services[0].Backends[1].Weight = true, 3

	for name, test := range map[string]struct {
		status *status.Status
		args   []string
		has    []string
		lacks  string
	}{
		"in step": {calm(), []string{"web"}, []string{"as host gw sees it", "knows of no difference"}, "not what is explained"},
		"in trouble": {troubled, []string{"web"}, []string{
			`runs aaaaaaaaaaaa "Older" from file:///lb`, `files-1 is rejected: bad \x1b[2J`, "new commits are kept out: incident",
			"below the quorum", "backend a: its health has been down for 1m0s: connection refused",
			"backend b: an operator drained it 1m0s ago: new disk", "backend b: it has weight 3", "found 2 changes", "add service tcp 203.0.113.1:80:",
		}, ":8080"},
		"one backend":  {troubled, []string{"web/b", "--format", "json"}, []string{`"kind": "drain"`}, "refused"},
		"another host": {troubled, []string{"web", "--host", "other"}, []string{"on other"}, "agent"},
	} {
		args := append([]string{"explain", "--source", repository.Dir, "--state-dir", serveStatus(t, test.status)}, test.args...)
		output, err := exec.CommandContext(t.Context(), "vipsmith", args...).CombinedOutput()
		for _, want := range test.has {
			if err != nil || !strings.Contains(string(output), want) || strings.Contains(string(output), test.lacks) {
				t.Fatalf("%s: want %q and no %q, got %v:\n%s", name, want, test.lacks, err, output)
			}
		}
	}
}
