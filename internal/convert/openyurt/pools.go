package openyurt

import (
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

type pool struct {
	value
	node      *draft.Node
	addresses *netipx.IPSet
	// poolLabels are those that the pool will have.
	nodePoolLabels, poolLabels labels.Set

	vrids map[uint8]*service
	vips  map[netip.Addr]*holder
}

func (im *importer) addPool(object value) {
	name, listed := object.name(), object.annotation(addressesKey)
	if listed.text() == "" {
		im.report.Ignoref(object.at, "NodePool %s has no annotation %s", draft.Quote(name), addressesKey)
		return
	}
	if earlier := im.pools[name]; earlier != nil {
		im.refuseRepeat(object, earlier.value)
	}
	p := &pool{
		value: object, nodePoolLabels: labels.Set{}, poolLabels: labels.Set{"name": name, "cluster": name},
		vrids: map[uint8]*service{}, vips: map[netip.Addr]*holder{},
	}
	var kept []*draft.Node
	for _, key := range object.get("metadata", "labels").keys() {
		label := object.label(key)
		p.nodePoolLabels[key] = label.text()
		if !p.poolLabels.Has(key) && label.text() != "" {
			p.poolLabels[key], kept = label.text(), append(kept, draft.At(label.at, draft.Text(key, label.text())))
		} else if p.poolLabels[key] != label.text() || label.text() == "" {
			im.report.Ignoref(label.at, "label %s is empty, or clashes with a built-in one; the services that select by it list their pools", draft.Quote(key))
		}
	}
	p.node = draft.Object(name, object.at, draft.Text("cluster", name), draft.At(listed.at, draft.Text("addresses", listed.text())), draft.Section("labels", kept...))
	if fleet, ok := im.resolve(object.at, draft.Section("clusters", draft.Object(name, object.at)), draft.Section("pools", p.node)); ok {
		p.addresses, im.pools[name] = fleet.Pools[0].Addresses, p
	}
}

// choosePools returns a service's pools, and the field that selects just those.
func (im *importer) choosePools(s *service) ([]string, *draft.Node) {
	written := s.annotation(selectorKey)
	selector, err := labels.Parse(written.text())
	if err != nil {
		im.report.Errorf(written.at, "%s is not a label selector", draft.Quote(written.text())).Fix(`write one such as "region=east"`)
	}
	if err != nil || written.text() == "" {
		selector = labels.Nothing()
	}
	var chosen, selected []string
	for _, name := range slices.Sorted(maps.Keys(im.pools)) {
		if _, placed := s.inPools[name]; placed || selector.Matches(im.pools[name].nodePoolLabels) {
			chosen = append(chosen, name)
		}
		if selector.Matches(im.pools[name].poolLabels) {
			selected = append(selected, name)
		}
	}
	for name, object := range s.inPools {
		if im.pools[name] == nil && !im.report.HasErrors() {
			im.report.Losef(object.at, "there is no NodePool %s with addresses, so this PoolService is left out", draft.Quote(name)).Fix(advice)
		}
	}
	if slices.Equal(chosen, selected) {
		return chosen, draft.At(written.at, draft.Text("poolSelector", written.text()))
	}
	return chosen, draft.Texts("pools", chosen)
}
