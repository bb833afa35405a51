package kernel

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/moby/ipvs"
	"go4.org/netipx"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func (v *IPVS) withMoby(ctx context.Context, use func(*ipvs.Handle) error) error {
	return v.lock.do(ctx, func() error {
		handle, err := ipvs.New(v.namespacePath)
		if err != nil {
			return err
		}
		defer handle.Close()
		return use(handle)
	})
}

// Timeouts reads what "ipvsadm --set" changes.
func (v *IPVS) Timeouts(ctx context.Context) (timeouts Timeouts, err error) {
	err = v.withMoby(ctx, func(handle *ipvs.Handle) error {
		config, err := handle.GetConfig()
		if err != nil {
			return fmt.Errorf("read the IPVS timeouts: %w", err)
		}
		timeouts = Timeouts{TCP: config.TimeoutTCP, TCPFin: config.TimeoutTCPFin, UDP: config.TimeoutUDP}
		return nil
	})
	return timeouts, err
}

// SetTimeouts takes whole seconds. A connection gets the new timeout with its next packet.
func (v *IPVS) SetTimeouts(ctx context.Context, timeouts Timeouts) error {
	return v.withMoby(ctx, func(handle *ipvs.Handle) error {
		if err := handle.SetConfig(&ipvs.Config{TimeoutTCP: timeouts.TCP, TimeoutTCPFin: timeouts.TCPFin, TimeoutUDP: timeouts.UDP}); err != nil {
			return fmt.Errorf("set the IPVS timeouts: %w", err)
		}
		return nil
	})
}

// Connections reads those of one service's destinations. Their packet counters may have wrapped.
func (v *IPVS) Connections(ctx context.Context, service *render.VirtualService) (stats []model.DestinationStats, err error) {
	const onePage = 50
	frontend := service.Frontend
	crosses := slices.ContainsFunc(service.Destinations, func(d render.Destination) bool { return topology.FamilyOf(d.Address.Addr()) != frontend.Family })
	if crosses || len(service.Destinations) > onePage {
		all, err := v.Stats(ctx, frontend)
		return append(all, model.ServiceStats{})[0].Destinations, err
	}
	family, _ := families.number(frontend.Family)
	protocol, _ := protocols.number(frontend.Protocol) // a mark has none
	err = v.withMoby(ctx, func(handle *ipvs.Handle) error {
		destinations, err := handle.GetDestinations(&ipvs.Service{
			AddressFamily: family, Protocol: protocol, Address: frontend.Address.Addr().AsSlice(), Port: frontend.Address.Port(), FWMark: frontend.Mark,
		})
		for _, d := range destinations {
			ip, _ := netipx.FromStdIP(d.Address)
			stats = append(stats, model.DestinationStats{
				Address: netip.AddrPortFrom(ip, d.Port), Counters: model.Counters{PacketsIn: uint64(d.Stats.PacketsIn), PacketsOut: uint64(d.Stats.PacketsOut)},
				Load: model.Load{Active: uint64(d.ActiveConnections), Inactive: uint64(d.InactiveConnections)},
			})
		}
		return err
	})
	return stats, err
}
