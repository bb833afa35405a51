//go:build network

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const (
	lastWave = "waves/main/rest"
	oneWave  = `waves: rest: soak: "0s"`
)

func TestAnAgentFollowsItsWave(t *testing.T) {
	overEachTransport(t, func(t *testing.T, f *floater) {
		f.pushVIPs(1)
		f.start()
		first := f.repository.push("waves", oneWave)
		f.sync()

		t.Log("with no branch it stays, also after a restart")
		second := f.pushVIPs(6)
		f.syncFails("the branch waves/main/rest is missing")
		f.stop()
		f.once().exits(1, "the branch waves/main/rest is missing")
		f.start()
		f.vipsmith("status", "--format", "json").exits(0, string(status.WaveMissing))
		f.expectVIPs(1)

		f.repository.SetBranch(lastWave, second)
		f.pushVIPs(7)
		f.sync()
		f.expectVIPs(6)

		t.Log("the way back is no mass removal")
		f.repository.SetBranch(lastWave, first)
		f.sync()
		f.expectVIPs(1)

		t.Log("a commit that the main branch lacks is refused")
		f.repository.SetBranch(lastWave, f.repository.Git("commit-tree", "-p", first, "-m", "Unreviewed", "HEAD^{tree}"))
		f.syncFails("waves/main/rest is at", "not on the history of main")
		f.expectVIPs(1)

		t.Log("a commit with no waves leads back to the main branch")
		f.repository.SetBranch(lastWave, f.repository.push("waves", ""))
		f.sync()
		f.pushVIPs(8)
		f.sync()
		f.expectVIPs(8)
	})
}

func TestASignedWaveGoesBackByOneCommitOnly(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ssh-keygen")
	f, key := newFloater(t, "http"), filepath.Join(t.TempDir(), "key")
	run(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)).exits(0)
	f.repository.Git("config", "gpg.format", "ssh")
	f.repository.write("waves", oneWave)
	var commits []string
	for vips := 1; vips <= 3; vips++ {
		f.repository.write("vips", floating(vips))
		commits = append(commits, f.repository.Commit("Sign", "--gpg-sign="+key))
		if f.repository.SetBranch(lastWave, "HEAD"); vips == 1 {
			f.start("--trusted-keys", key+".pub")
		}
		f.sync()
	}
	unsigned := f.pushVIPs(4)
	f.sync()
	f.repository.SetBranch(lastWave, unsigned)
	f.syncFails("trusted key")

	f.repository.SetBranch(lastWave, commits[0])
	f.syncFails("older than the applied commit")
	f.expectVIPs(3)
	f.repository.SetBranch(lastWave, commits[1])
	f.sync()
	f.expectVIPs(2)
	f.repository.SetBranch(lastWave, commits[0])
	f.syncFails("older than the applied commit")
	expect(t, "what holds it", f.status().Held.By, model.ByRewind)
	f.expectVIPs(2)

	t.Log("going back opens no way to the commits in between")
	for vips := 5; vips <= 6; vips++ {
		f.repository.write("vips", floating(vips))
		commits = append(commits, f.repository.Commit("Sign", "--gpg-sign="+key))
	}
	for _, commit := range []string{commits[4], commits[1]} {
		f.repository.SetBranch(lastWave, commit)
		f.sync()
	}
	f.repository.SetBranch(lastWave, commits[3])
	f.syncFails("older than the applied commit")
	f.expectVIPs(2)
}
