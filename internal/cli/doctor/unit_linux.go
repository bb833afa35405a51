package doctor

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/unit"
)

// unitDirs are in the order of rising precedence.
var unitDirs = []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"}

// unit holds the values that vipsmith.service and its drop-ins give each
// setting, in order. It is nil on a host without the service.
type unit map[string][]string

func readUnit() unit {
	var main string
	dropIns := map[string]string{}
	for _, dir := range unitDirs {
		if info, err := os.Stat(dir + "/vipsmith.service"); err == nil && info.Mode().IsRegular() {
			main = dir + "/vipsmith.service"
		}
		paths, _ := filepath.Glob(dir + "/vipsmith.service.d/*.conf")
		for _, path := range paths {
			dropIns[filepath.Base(path)] = path
		}
	}
	if main == "" {
		return nil
	}
	u := unit{}
	u.add(main)
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		u.add(dropIns[name])
	}
	return u
}

func (u unit) add(path string) {
	options, _ := systemd.DeserializeOptions(strings.NewReader(readText(path) + "\n")) // systemd, too, keeps what it could read
	for _, option := range options {
		u[option.Name] = append(u[option.Name], strings.Fields(option.Value)...)
		if option.Value == "" {
			delete(u, option.Name)
		}
	}
}

func (u unit) last(setting string) string {
	if values := u[setting]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (u unit) isOn(setting string) bool {
	return slices.Contains([]string{"1", "yes", "true", "on", "tmpfs", "disconnected"}, u.last(setting))
}

// user is empty without a unit.
func (u unit) user() string {
	if u == nil {
		return ""
	}
	return cmp.Or(u.last("User"), "root")
}

// hiding names the setting that keeps the service from seeing a path, if one does.
func (u unit) hiding(path string) string {
	switch {
	case u.lists(path, "BindPaths", "BindReadOnlyPaths"):
	case u.isOn("ProtectHome") && isBelow(path, "/home", "/root", "/run/user"):
		return "ProtectHome"
	case u.isOn("PrivateTmp") && isBelow(path, "/tmp", "/var/tmp"):
		return "PrivateTmp"
	}
	return ""
}

// hidingProcesses names the setting that keeps the service from seeing other users' processes, if one does.
func (u unit) hidingProcesses() string {
	switch {
	case u.isOn("PrivatePIDs"):
		return "PrivatePIDs"
	case cmp.Or(u.last("ProtectProc"), "default") != "default" && u.user() != "root":
		return "ProtectProc"
	}
	return ""
}

// creates reports whether systemd makes a directory for the service's user.
func (u unit) creates(dir string) bool {
	return slices.ContainsFunc(u["StateDirectory"], func(name string) bool { return isBelow(dir, realPath("/var/lib/"+name)) })
}

func (u unit) mayWrite(dir string) bool {
	return u.last("ProtectSystem") != "strict" || u.creates(dir) || u.lists(dir, "ReadWritePaths", "BindPaths")
}

func (u unit) lists(path string, settings ...string) bool {
	for _, setting := range settings {
		for _, entry := range u[setting] {
			if isBelow(path, strings.Split(strings.TrimLeft(entry, "-+"), ":")...) {
				return true
			}
		}
	}
	return false
}

// isBelow counts a directory as below itself.
func isBelow(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		inside, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(inside)
	})
}
