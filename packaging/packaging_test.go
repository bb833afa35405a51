//go:build linux

package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func runScript(t *testing.T, dir, name string, args ...string) (string, error) {
	t.Helper()
	script, err := filepath.Abs("../scripts/" + name)
	if err != nil {
		t.Fatal(err)
	}
	read(t, script) // the test cache sees only the files that this process reads
	command := exec.Command(script, args...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	return string(output), err
}

// The agent ignores a variable that it does not know, so a stale example would fail in silence.
func TestEveryExampleSettingIsAFlagOfTheAgent(t *testing.T) {
	var reference string
	for section := range strings.SplitSeq(read(t, "../docs/commands.md"), "\n## ") {
		if strings.HasPrefix(section, "agent\n") || strings.HasPrefix(section, "Source flags\n") {
			reference += section
		}
	}
	examples := regexp.MustCompile(`(?m)^#VIPSMITH_(\w+)=`).FindAllStringSubmatch(read(t, "linux/agent.env"), -1)
	if len(examples) == 0 {
		t.Fatal("agent.env has no example")
	}
	for _, example := range examples {
		if flag := "--" + strings.ToLower(strings.ReplaceAll(example[1], "_", "-")); !regexp.MustCompile("\\| `" + flag + "[ `]").MatchString(reference) {
			t.Errorf("agent.env has VIPSMITH_%s, but the agent has no flag %s", example[1], flag)
		}
	}
}

func TestTheVersionComesFromTheTagsAndTheCommit(t *testing.T) {
	r := gittest.New(t)
	expect := func(want string) {
		t.Helper()
		output, err := runScript(t, r.Dir, "version")
		got := regexp.MustCompile(`git\d{14}\.`+r.Git("rev-parse", "HEAD")[:12]).ReplaceAllString(output, "gitTIME.COMMIT")
		if err != nil || got != want+"\n" {
			t.Errorf("got %q and %v, want %s", output, err, want)
		}
	}
	r.Commit("First")
	expect("0.0.0+gitTIME.COMMIT")
	r.Tag("v0.9.0")
	expect("0.9.0")
	r.Commit("Second")
	r.Tag("v2-not-a-release")
	expect("0.9.0+gitTIME.COMMIT")
	r.Tag("v0.10.0-rc.1")
	expect("0.10.0-rc.1")
	r.Tag("v0.10.0")
	expect("0.10.0")
	r.Write("uncommitted", "")
	expect("0.10.0+gitTIME.COMMIT.dirty")
}

func TestOnlyTheHighestReleaseIsTheNewest(t *testing.T) {
	r := gittest.New(t)
	for _, step := range []struct{ tag, want string }{
		{"v0.9.0-rc.1", ""},
		{"v0.9.0", "v0.9.0"},
		{"v0.10.0", "v0.10.0"},
		{"v0.9.1", "v0.10.0"},
		{"v1.0.0-rc.1", "v0.10.0"},
	} {
		r.Commit(step.tag)
		r.Tag(step.tag)
		if got, err := runScript(t, r.Dir, "newest-release"); err != nil || strings.TrimSpace(got) != step.want {
			t.Errorf("after %s: got %q and %v, want %q", step.tag, got, err, step.want)
		}
	}
}

func TestThePodsPasswordDirectoryHasAVolumeToItself(t *testing.T) {
	type mount struct{ Name, MountPath string }
	var daemonSet struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct{ VolumeMounts []mount }
				}
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "kubernetes/agent/daemonset.yaml")), &daemonSet); err != nil {
		t.Fatal(err)
	}
	var overlapping []mount
	for _, m := range daemonSet.Spec.Template.Spec.Containers[0].VolumeMounts {
		if a, b := m.MountPath, agent.DefaultPasswordDir; strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
			overlapping = append(overlapping, m)
		}
	}
	if len(overlapping) != 1 || overlapping[0] != (mount{"vrrp", agent.DefaultPasswordDir}) {
		t.Errorf("in or above %s: got %v, want only the volume vrrp", agent.DefaultPasswordDir, overlapping)
	}
}
