// Package ipvsadm imports what "ipvsadm --save" prints and "ipvsadm --restore" reads.
package ipvsadm

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// table is the kernel's table as the rules so far leave it.
type table map[render.Frontend]*entry

type entry struct {
	draft.Virtual
	servers map[netip.AddrPort]draft.Server
	// earlier is the service as it was when a rule added it again, as that of a second table does.
	earlier *entry
}

// firstCopy returns the service if all of its copies agree, since ipvsadm would merge their servers.
func (e *entry) firstCopy(report *draft.Report) *entry {
	if e.earlier == nil {
		return e
	}
	first := e.earlier.firstCopy(report)
	if len(e.servers) > 0 && !maps.EqualFunc(e.servers, first.servers, func(a, b draft.Server) bool { return a.Destination == b.Destination }) {
		report.Errorf(e.At, "%s is added twice, with different real servers", e.Frontend).Note(first.At, "first added here").
			Fix("import each host's table by itself, or keep one")
	}
	return first
}

// Import replays the rules of the files, in order, and returns the table that results.
func Import(files []draft.File, report *draft.Report) *draft.Node {
	t := table{}
	for _, file := range files {
		if file.IsText(report) {
			t.replay(file, report)
		}
	}
	var virtuals []draft.Virtual
	for _, frontend := range slices.SortedFunc(maps.Keys(t), render.Frontend.Compare) {
		e := t[frontend].firstCopy(report)
		for _, address := range slices.SortedFunc(maps.Keys(e.servers), netip.AddrPort.Compare) {
			e.Servers = append(e.Servers, e.servers[address])
		}
		virtuals = append(virtuals, e.Virtual)
	}
	return draft.Object("", files[0].At(1, 1), draft.Services(virtuals, nil, report))
}

func (t table) replay(file draft.File, report *draft.Report) {
	for i, line := range strings.Split(file.Text, "\n") {
		if strings.HasPrefix(line, "IP Virtual Server version") || strings.HasPrefix(line, "Prot LocalAddress:Port") {
			report.Errorf(file.At(i+1, 1), "this is the listing of ipvsadm -L, which leaves settings out").Fix(`import the output of "ipvsadm -Sn"`)
			return
		}
		words := split(file, i+1, line)
		if len(words) == 0 {
			continue
		}
		r := &rule{at: words[0].at, slots: map[string]argument{}, report: report}
		r.parse(words)
		if !r.failed {
			t.apply(r)
		}
	}
}

func (t table) apply(r *rule) {
	switch command, _ := r.take(commandSlot); command.long {
	case "add-service", "edit-service", "delete-service":
		if frontend := r.frontend(); !r.failed {
			t.changeService(r, command.long, frontend)
		}
	case "add-server", "edit-server", "delete-server":
		if frontend := r.frontend(); !r.failed {
			t.changeServer(r, command.long, frontend)
		}
	case "clear":
		r.refuseTheRest(command.long)
		clear(t)
	case "list", "save", "zero":
		r.report.Ignoref(r.at, "--%s does not change the table", command.long)
	case "restore":
		r.report.Losef(r.at, "--restore reads other rules").Fix("import their file too")
	case "":
		r.fail(r.at, "the rule has no command").Fix("start it with -A for a service, or -a for a real server")
	default:
		r.report.Losef(r.at, "--%s is a setting of the host, not of its table", command.long).Fix(`see "vipsmith agent --help"`)
	}
}

func (t table) changeService(r *rule, command string, frontend render.Frontend) {
	var scheduling render.Scheduling
	if command != "delete-service" {
		scheduling = r.scheduling(frontend)
	}
	r.refuseTheRest(command)
	known := t[frontend]
	added := &entry{draft.Virtual{At: r.at, Frontend: frontend, Scheduling: scheduling}, map[netip.AddrPort]draft.Server{}, known}
	switch {
	case command == "add-service" && known == nil:
		t[frontend] = added
	case command == "add-service":
		r.refuseRepeat(frontend.String(), known.At, known.Scheduling == scheduling)
		if len(known.servers) > 0 {
			t[frontend] = added
		}
	case known == nil:
		r.refuseUnknown(frontend.String(), "-A")
	case command == "edit-service":
		known.At, known.Scheduling = r.at, scheduling
	default:
		delete(t, frontend)
	}
}

func (t table) changeServer(r *rule, command string, frontend render.Frontend) {
	var server draft.Server
	if command == "delete-server" {
		server.Address = r.serverAddress(frontend)
	} else {
		server = r.server(frontend)
	}
	r.refuseTheRest(command)
	if r.failed {
		return
	}
	service := t[frontend]
	if service == nil {
		r.refuseUnknown(frontend.String(), "-A")
		return
	}
	switch known, exists := service.servers[server.Address]; {
	case command == "add-server" && exists:
		r.refuseRepeat("real server "+server.Address.String(), known.At, known.Destination == server.Destination)
	case command != "add-server" && !exists:
		r.refuseUnknown("real server "+server.Address.String(), "-a")
	case command == "delete-server":
		delete(service.servers, server.Address)
	default:
		service.servers[server.Address] = server
	}
}

func (r *rule) refuseRepeat(what string, first topology.Position, same bool) {
	if same {
		r.report.Ignoref(r.at, "%s is added twice", what).Note(first, "first added here")
		return
	}
	r.report.Errorf(r.at, "%s is added twice, with different settings", what).Note(first, "first added here").
		Fix("keep one; ipvsadm would refuse this one")
}

func (r *rule) refuseUnknown(what, adder string) {
	r.report.Errorf(r.at, "no earlier rule adds %s", what).Fix("correct the address, or add it first with %s", adder)
}
