// Package openyurt imports the NodePools, Services and PoolServices of
// OpenYurt's VIP load balancer.
package openyurt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	balancerClass = "service.openyurt.io/viplb"

	addressesKey    = "openyurt.io/address-pools"
	selectorKey     = "service.openyurt.io/nodepool-labelselector"
	vipKey          = "service.openyurt.io/vip"
	vridKey         = "service.openyurt.io/vrid"
	desiredVIPsKey  = "service.openyurt.io/desired-vips"
	serviceNameKey  = "openyurt.io/service-name"
	sourceRangesKey = "service.beta.kubernetes.io/load-balancer-source-ranges"
	poolNameKey     = "openyurt.io/pool-name"

	advice = `import the output of "kubectl get nodepools,services,poolservices --all-namespaces -o yaml"`
)

type importer struct {
	report   *draft.Report
	pools    map[string]*pool
	services map[serviceID]*service
}

type serviceID struct{ namespace, name string }

// Import converts Kubernetes objects. Each NodePool becomes a cluster with one pool.
func Import(files []draft.File, report *draft.Report) *draft.Node {
	im := &importer{report: report, pools: map[string]*pool{}, services: map[serviceID]*service{}}
	var objects []value
	for _, file := range files {
		if file.IsText(report) {
			objects = append(objects, readObjects(file, report)...)
		}
	}
	for _, object := range objects {
		im.add(object)
	}
	var clusters, pools, services []*draft.Node
	for _, p := range im.pools {
		clusters, pools = append(clusters, draft.Object(p.name(), p.at)), append(pools, p.node)
	}
	// In order, so that the same service keeps a contested VRID on every run.
	ids := slices.SortedFunc(maps.Keys(im.services), func(a, b serviceID) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	names := draft.Names{}
	for _, id := range ids {
		services = append(services, im.convert(im.services[id], names))
	}
	if len(pools) > 0 {
		report.Warnf(files[0].At(1, 1), "these objects name no gateways, so no host runs the services yet").
			Fix("add each pool's nodes under gateways, with the pool's name as their cluster")
	}
	return draft.Object("", files[0].At(1, 1), draft.Section("clusters", clusters...), draft.Section("pools", pools...), draft.Section("services", services...))
}

func (im *importer) add(object value) {
	kind, class := object.get("kind").text(), object.get("spec", "loadBalancerClass").text()
	switch {
	case kind == "" || object.name() == "":
		im.report.Errorf(object.at, "this is not a Kubernetes object: it needs a kind and a metadata.name").Fix(advice)
	case kind == "NodePool":
		im.addPool(object)
	case kind != "Service" && kind != "PoolService":
		im.report.Ignoref(object.at, "%s is of kind %s", draft.Quote(object.name()), draft.Quote(kind))
	case class != balancerClass:
		im.report.Ignoref(object.at, "%s %s is not of class %s", kind, draft.Quote(object.name()), balancerClass)
	case kind == "Service":
		s := im.serviceOf(object, object.name())
		im.refuseRepeat(object, s.value)
		s.value = object
	case object.label(serviceNameKey).text() == "" || object.label(poolNameKey).text() == "":
		im.report.Losef(object.at, "PoolService %s lacks the label %s or %s, so it is left out", draft.Quote(object.name()), serviceNameKey, poolNameKey)
	default:
		s, poolName := im.serviceOf(object, object.label(serviceNameKey).text()), object.label(poolNameKey).text()
		im.refuseRepeat(object, s.inPools[poolName])
		s.inPools[poolName] = object
	}
}

func (im *importer) refuseRepeat(object, earlier value) {
	if earlier.node != nil {
		im.report.Errorf(object.at, "%s %s is given twice", object.get("kind").text(), draft.Quote(object.name())).
			Note(earlier.at, "the other one is here").Fix("keep one, and import each Kubernetes cluster by itself")
	}
}

func (im *importer) serviceOf(object value, name string) *service {
	id := serviceID{cmp.Or(object.get("metadata", "namespace").text(), "default"), name}
	if im.services[id] == nil {
		im.services[id] = &service{serviceID: id, value: value{at: object.at}, inPools: map[string]value{}}
	}
	return im.services[id]
}

// resolve reads a piece of a document by the schema's own rules, and reports its errors.
func (im *importer) resolve(at topology.Position, collections ...*draft.Node) (*topology.Topology, bool) {
	fleet, found := draft.Resolve(draft.Object("", at, collections...))
	im.report.Diagnostics = append(im.report.Diagnostics, found...)
	return fleet, len(found) == 0
}
