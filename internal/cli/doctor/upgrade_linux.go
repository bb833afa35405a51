package doctor

import (
	"context"
	"encoding/hex"
	"os"
	"regexp"
	"slices"

	"github.com/vipsmith/vipsmith/internal/announce/vrrp"
	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/internal/text/textfile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const commitFirst = "; commit that first: older agents reject the commit, and keep serving"

// checkUpgrade lists the steps of CHANGELOG.md that a host needs before this binary takes over.
func (e *exam) checkUpgrade(ctx context.Context) {
	if !e.saved.IsUpgraded() {
		e.add(OK, "no earlier release has left state here")
		return
	}
	if everywhere, bound, _ := e.blockedListeners(e.network.places.Closed(e.plan)); len(everywhere)+len(bound) > 0 {
		e.warn("these programs will stop answering on the VIPs").list(slices.Concat(bound, everywhere)).fix(setAccept + commitFirst)
	}
	if daemons := e.saved.Owned.SyncDaemons; len(daemons) > 0 && e.plan.Gateway != nil && e.plan.Gateway.SyncInterface == "" && e.anyBackend(isSyncable) {
		e.warn("connection sync on %s will stop, and connections will no longer survive a failover", daemons[0].Interface).
			fix("set the syncInterface of cluster %q to a private link, or to %q as before"+commitFirst, e.plan.Gateway.Cluster, daemons[0].Interface)
	}
	public := e.network.places.Public(e.plan)
	for _, family := range e.guardedFamilies(ctx) {
		name := dataplane.ForwardingSetting(family).Name()
		e.warn("over %s, this host will stop routing for its neighbors on %s, but for the VIPs and its backends", family, prose.List(public)).
			fix("only if it is meant to be their router, put %s=1 in a file in /etc/sysctl.d before the restart", name)
	}
	tracking, _ := e.network.kernel.Sysctl(ctx, dataplane.Conntrack)
	if tracking == "0" && e.anyBackend(isTranslated) && e.anyBackend(isDirect) {
		e.warn("beside NAT, a firewall will see the later packets of direct and tunneled connections as untracked").
			fix(`if yours lets in only "ct state new" on their ports, let in "untracked" too before the restart`)
	}
	if e.anyBackend(e.needsPing) {
		e.warn(`a "udp" check with no expect will fail for a backend behind a router that answers neither it nor a ping`).
			fix("let such backends answer pings from the gateways before the restart")
	}
	e.checkPasswordContents()
	if slices.ContainsFunc(e.findings, func(f *Finding) bool { return f.Result == Failure && (f.Check == "settings" || f.Check == "source") }) {
		e.warn("with the failures of the settings or the source, this host will keep serving, but take no commit").fix("mend them before the restart")
	}
	e.otherwiseOK("this host needs no step before the restart")
}

func isTranslated(_ *render.Service, b *render.Backend) bool { return b.Method == topology.MethodNAT }
func isDirect(_ *render.Service, b *render.Backend) bool     { return b.Method != topology.MethodNAT }
func isSyncable(s *render.Service, b *render.Backend) bool   { return !s.SNAT || isDirect(s, b) }

func (e *exam) needsPing(s *render.Service, b *render.Backend) bool {
	check := s.CheckOf(b)
	if check == nil || check.Type != "udp" || check.Expect != "" {
		return false
	}
	route, _ := e.network.routeTo(b.Address.Addr())
	return route.Gw != nil
}

func (e *exam) anyBackend(is func(*render.Service, *render.Backend) bool) bool {
	return slices.ContainsFunc(e.plan.Services, func(s *render.Service) bool {
		return slices.ContainsFunc(s.Backends, func(b render.Backend) bool { return is(s, &b) })
	})
}

var byteOrderMark = regexp.MustCompile(`^(efbbbf|fffe|feff)`)

func (e *exam) checkPasswordContents() {
	for _, file := range e.passwordFiles() {
		if vrrp.CheckPassword(e.PasswordDir, file) != nil {
			continue
		}
		content, _ := os.ReadFile(file)
		// Gateways that differ in the password both become master.
		if byteOrderMark.MatchString(hex.EncodeToString(content)) {
			e.warn("the byte-order mark of %s will no longer be part of the VRRP password", file).
				fix("before the first restart, save it as plain UTF-8 on all gateways within a second or two")
		}
		if lines := slices.DeleteFunc(textfile.Lines(content), func(line string) bool { return line == "" }); len(lines) > 1 {
			e.warn("each of the %d lines of %s will be accepted as a VRRP password, and not only the first", len(lines), file).
				fix("before the restart, delete the other lines, such as comments and old passwords")
		}
	}
}
