package kernel

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/reconcile"
)

// ModulesToPreload lists the schedulers that the kernel should not load by itself.
func ModulesToPreload() []string { return []string{"ip_vs_lblc", "ip_vs_lblcr"} }

// preloadSchedulers keeps the kernel from loading lblc or lblcr by itself, which
// can hang IPVS until a reboot. It would hold the IPVS lock while the module
// waits for any dying network namespace, whose cleanup needs that same lock.
//
// Where modprobe fails, as in most containers, the kernel's way is all that is left.
func preloadSchedulers(ctx context.Context, operations []reconcile.Operation) {
	for _, module := range ModulesToPreload() {
		scheduler := strings.TrimPrefix(module, "ip_vs_")
		if !slices.ContainsFunc(operations, func(o reconcile.Operation) bool { return o.Scheduling.Scheduler == scheduler }) {
			continue
		}
		if state, _ := os.ReadFile("/sys/module/" + module + "/initstate"); string(state) == "live\n" {
			continue
		}
		if modprobe, err := readSysctl("/proc/sys/kernel/modprobe"); err == nil {
			_ = exec.CommandContext(ctx, modprobe, "-q", "--", module).Run()
		}
	}
}
