package doctor

import (
	"os"

	"github.com/vipsmith/vipsmith/internal/cli/envfile"
)

// checkIPVSAdm looks for the service that ipvsadm's packages bring. Debian's is
// always enabled, and clears the table only if its settings say so.
func (e *exam) checkIPVSAdm() {
	const debianSettings, harm = "/etc/default/ipvsadm", "ipvsadm.service empties the IPVS table whenever it stops or restarts"
	content, err := os.ReadFile(debianSettings)
	settings, _ := envfile.Parse(content)
	switch {
	case e.plan != nil && !e.balances():
		e.add(OK, "the plan has no IPVS service for it to delete")
	case settings.Variables["AUTO"].Text == "true":
		e.warn(harm).fix("turn AUTO off").run(shell("sed", "-i", "s/^[[:space:]]*AUTO=.*/AUTO=false/", debianSettings))
	case err != nil && isEnabled("ipvsadm"):
		e.warn(harm).fix("disable it, but do not stop it while the table serves").run("systemctl disable ipvsadm")
	}
	e.otherwiseOK("no service of it empties the IPVS table")
}
