// Package keepalived imports keepalived.conf, with the defaults and the
// corrections that keepalived 2.2 applies to it.
package keepalived

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// Options supply what a configuration does not say.
type Options struct {
	// Gateways has one entry for each file, or any number if there is one file
	// that all of them use. It may be empty.
	Gateways []Gateway
	// Cluster names the cluster, and starts the names of its pools.
	Cluster string
	// Qualify puts Cluster before each name that holds no address, since another
	// site is likely to use it too, and layers merge by name.
	Qualify bool
	// PasswordDir is where the gateways will keep their VRRP passwords.
	PasswordDir string
	Include     Includer
}

// Gateway is a host that runs keepalived. Its name is also its --config-id.
type Gateway struct {
	Name              string
	Address, Address6 netip.Addr
}

// ParseGateway reads NAME, or NAME= and an address of either family or of both.
func ParseGateway(text string) (Gateway, error) {
	name, addresses, _ := strings.Cut(text, "=")
	gateway := Gateway{Name: name}
	if _, isAddress := draft.ParseAddress(name); isAddress || name != draft.Name(name) {
		return gateway, fmt.Errorf("%q does not start with a host name: write NAME=ADDRESS", text)
	}
	for item := range strings.FieldsFuncSeq(addresses, func(c rune) bool { return c == ',' }) {
		address, ok := draft.ParseAddress(strings.TrimSpace(item))
		if !ok || !gateway.setAddress(address) {
			return gateway, fmt.Errorf("%q needs one IP address, or one of each family, after the name", text)
		}
	}
	return gateway, nil
}

// setAddress takes an address unless the gateway has another of that family.
func (g *Gateway) setAddress(address netip.Addr) bool {
	own := &g.Address
	if address.Is6() {
		own = &g.Address6
	}
	*own = cmp.Or(*own, address)
	return *own == address
}

// host is one machine's configuration.
type host struct {
	Gateway
	file          draft.File
	root          *statement
	virtuals      []draft.Virtual
	instances     []*instance
	static        []vip
	syncInterface string
	timeouts      topology.Timeouts
	// track holds the links that all of its instances depend on.
	track           []string
	unnumberedRules map[topology.Family]int
	// programs holds the name in the check directory of each program that it runs.
	programs     map[string]string
	programNames draft.Names
	// interfaces holds its own names for the interfaces of pools.
	interfaces []*draft.Node
}

// Import converts the configurations of the hosts of one site. It returns nil
// if one of them cannot be parsed.
func Import(files []draft.File, options Options, report *draft.Report) *draft.Node {
	hosts := make([]*host, max(len(files), len(options.Gateways)))
	for i := range hosts {
		hosts[i] = &host{file: files[min(i, len(files)-1)]}
		if i < len(options.Gateways) {
			hosts[i].Gateway = options.Gateways[i]
		}
		h, findings := hosts[i], len(report.Diagnostics)
		h.read(options.Include, report)
		// Its gateway would join the site, and run nothing.
		if h.root != nil && len(h.root.block) == 0 && h.Name != "" && len(report.Diagnostics) == findings {
			report.Errorf(h.file.At(1, 1), "there is nothing to import for gateway %q", h.Name).Fix("check that this is its keepalived.conf, and that it is whole")
		}
	}
	if slices.ContainsFunc(hosts, func(h *host) bool { return h.root == nil }) {
		return nil
	}
	document := (&site{Options: options, hosts: hosts, report: report}).document()
	for _, h := range hosts {
		reportLeftovers(h.root)
	}
	return document
}

func (h *host) read(include Includer, report *draft.Report) {
	configID, _, _ := strings.Cut(h.Name, ".")
	e := &expander{configID: configID, include: include, report: report, parameters: map[string]string{}}
	e.file(h.file)
	if e.stopped {
		return
	}
	if h.root = parse(e.lines, report); h.root == nil {
		return
	}
	h.virtuals = readVirtuals(h.root)
	h.readInstances()
	for _, in := range h.instances {
		if in.source.IsValid() && !h.setAddress(in.source) {
			report.Losef(in.at, "adverts cannot come from %s, since a gateway has one address of each family", in.source)
		}
	}
}

// guessName is for a host whose file gives its address, though no flag names it.
func (h *host) guessName() string {
	for _, s := range h.root.block {
		for _, setting := range s.block {
			if s.keyword() == "global_defs" && setting.keyword() == "router_id" {
				return setting.word(1)
			}
		}
	}
	return strings.TrimSuffix(filepath.Base(h.file.Name), ".conf")
}
