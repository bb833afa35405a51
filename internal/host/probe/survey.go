package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/vipsmith/vipsmith/internal/announce/vrrp"
	"github.com/vipsmith/vipsmith/internal/host/health"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// A Surveyor looks for what a plan needs of the host.
type Surveyor struct {
	CheckDir, PasswordDir string
	// Traffic reads the counters of some services.
	Traffic func(context.Context, ...render.Frontend) ([]model.ServiceStats, error)
}

// link is an interface with its addresses.
type link struct {
	*net.Interface
	prefixes []netip.Prefix
}

func (l *link) has(test func(netip.Prefix) bool) bool { return slices.ContainsFunc(l.prefixes, test) }

// links holds each interface by its name, and by each of its addresses.
type links struct {
	named   map[string]*link
	holding map[netip.Addr]*link
}

func readLinks() (links, error) {
	all := links{map[string]*link{}, map[netip.Addr]*link{}}
	interfaces, err := net.Interfaces()
	byIndex := map[int]*link{}
	for i := range interfaces {
		l := &link{Interface: &interfaces[i]}
		all.named[l.Name], byIndex[l.Index] = l, l
	}
	// One listing for all, since a host may have thousands of both.
	addresses, failure := netlink.AddrList(nil, 0)
	for _, address := range addresses {
		prefix, _ := netipx.FromStdIPNet(address.IPNet)
		if l := byIndex[address.LinkIndex]; l != nil {
			l.prefixes, all.holding[prefix.Addr()] = append(l.prefixes, prefix), l
		}
	}
	return all, cmp.Or(err, failure)
}

func (all links) of(need model.Need) (*link, error) {
	const working = net.FlagUp | net.FlagRunning
	switch l := cmp.Or(all.named[need.Name], all.holding[need.Gateway]); {
	case l == nil && need.Name == "":
		return nil, fmt.Errorf("no interface holds the gateway's address %s", need.Gateway)
	case l == nil:
		return nil, fmt.Errorf("interface %q does not exist", need.Name)
	case l.Flags&working != working:
		return nil, fmt.Errorf("interface %q is down", l.Name)
	default:
		return l, nil
	}
}

// Survey carries out that effect.
func (s Surveyor) Survey(ctx context.Context, survey model.Survey) model.Surveyed {
	result := model.Surveyed{ID: survey.ID, Lacks: map[model.Need]string{}}
	all, err := readLinks()
	// A listing is spoilt by each address that changes meanwhile.
	for attempt := 0; err != nil && attempt < 20; attempt++ {
		time.Sleep(10 * time.Millisecond)
		all, err = readLinks()
	}
	vacancies := map[*link][]model.Need{}
	for _, need := range survey.Needs {
		if need.Kind != model.NeedVacancy {
			if lack := s.lackOf(ctx, need, all); lack != nil {
				result.Lacks[need] = lack.Error()
			}
		} else if l, _ := all.of(need); l != nil {
			vacancies[l] = append(vacancies[l], need)
		}
	}
	for l, needs := range vacancies {
		for need, holder := range strangersOn(ctx, l, needs, survey, all) {
			result.Lacks[need] = fmt.Sprintf("a host with the MAC address %s answers for it on %s", holder, l.Name)
		}
	}
	return result
}

func (s Surveyor) lackOf(ctx context.Context, need model.Need, all links) error {
	switch need.Kind {
	case model.NeedPassword:
		return vrrp.CheckPassword(s.PasswordDir, need.Name)
	case model.NeedProgram:
		if s.CheckDir == "" {
			return errors.New("hooks are off on this host")
		}
		_, _, err := health.FindProgram(s.CheckDir, need.Name)
		return err
	case model.NeedRoom:
		services, _ := s.Traffic(ctx, need.Frontend)
		if len(services) > 0 && services[0].Active+services[0].Inactive >= need.Limit {
			return fmt.Errorf("it has as many connections already as maxConnections would allow, which is %d", need.Limit)
		}
		return nil
	case model.NeedAddress:
		if need.Address.IsValid() && all.holding[need.Address] == nil {
			return fmt.Errorf("no interface holds the gateway's address %s", need.Address)
		}
		return nil
	}
	l, err := all.of(need)
	switch {
	case err != nil:
		return err
	case need.Kind == model.NeedSource && !l.has(func(p netip.Prefix) bool { return p.Addr().Is4() }):
		return fmt.Errorf("interface %q has no IPv4 address to send adverts from", l.Name)
	case need.Kind == model.NeedSubnet && !l.has(func(p netip.Prefix) bool { return !p.IsSingleIP() && p.Contains(need.Address) }):
		return fmt.Errorf("it lies in a subnet of its present interface, and in none of %q", l.Name)
	}
	return nil
}
