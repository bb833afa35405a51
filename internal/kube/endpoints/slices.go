package endpoints

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vipsmith/vipsmith/internal/kube"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// slice is what matters of an EndpointSlice.
type slice struct {
	AddressType string `json:"addressType"`
	Endpoints   []struct {
		Addresses  []string `json:"addresses"`
		Conditions struct {
			// Ready is true when it is absent.
			Ready       *bool `json:"ready"`
			Terminating bool  `json:"terminating"`
		} `json:"conditions"`
		TargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"targetRef"`
	} `json:"endpoints"`
	Ports []struct {
		Name     string `json:"name"`
		Protocol string `json:"protocol"`
		Port     int    `json:"port"`
	} `json:"ports"`
}

// readyIn joins a Service's slices, in an order that depends on their content alone.
func readyIn(objects []*kube.Object) ([]render.Endpoint, error) {
	ready := []render.Endpoint{}
	for _, object := range objects {
		var s slice
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &s); err != nil {
			return nil, fmt.Errorf("cannot read EndpointSlice %s (%w): repair or delete it", object.GetName(), err)
		}
		if s.AddressType == "IPv4" || s.AddressType == "IPv6" {
			ready = append(ready, s.ready()...)
		}
	}
	slices.SortFunc(ready, compare)
	// An endpoint that moves between slices is in both for a moment.
	return slices.CompactFunc(ready, equal), nil
}

func (s *slice) ready() []render.Endpoint {
	var ports []render.EndpointPort
	for _, port := range s.Ports {
		if port.Port > 0 && port.Port <= 65535 {
			protocol := topology.Protocol(strings.ToLower(cmp.Or(port.Protocol, "TCP")))
			ports = append(ports, render.EndpointPort{Name: port.Name, Protocol: protocol, Port: uint16(port.Port)})
		}
	}
	slices.SortFunc(ports, comparePorts)
	var ready []render.Endpoint
	for _, e := range s.Endpoints {
		// With publishNotReadyAddresses, even a terminating endpoint is ready.
		if len(e.Addresses) == 0 || e.Conditions.Terminating || (e.Conditions.Ready != nil && !*e.Conditions.Ready) {
			continue
		}
		// Kubernetes gives further addresses no meaning.
		address, err := netip.ParseAddr(e.Addresses[0])
		if err != nil || !address.IsGlobalUnicast() || address.Zone() != "" {
			continue
		}
		endpoint := render.Endpoint{Address: address.Unmap(), Ports: ports}
		if e.TargetRef.Kind == "Pod" {
			endpoint.Pod = e.TargetRef.Name
		}
		ready = append(ready, endpoint)
	}
	return ready
}

func compare(a, b render.Endpoint) int {
	return cmp.Or(a.Address.Compare(b.Address), strings.Compare(a.Pod, b.Pod), slices.CompareFunc(a.Ports, b.Ports, comparePorts))
}

func equal(a, b render.Endpoint) bool { return compare(a, b) == 0 }

func comparePorts(a, b render.EndpointPort) int {
	return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Port, b.Port))
}
