package topology

import (
	"cmp"
	"slices"
	"strings"
)

// VRIDPlanConfigMap names the ConfigMap that holds a cluster's VRID plans.
const VRIDPlanConfigMap = "vipsmith-vrid-plan"

func (r *resolver) resolveClusters() {
	for o := range r.root.each("clusters") {
		configMap := o.child("configMap")
		cluster := &Cluster{
			Name: o.Name,
			ConfigMap: ConfigMap{
				Name:      configMap.text("name"),
				Namespace: configMap.text("namespace"),
				Fornax:    configMap.text("format") == "fornax",
			},
			Context: cmp.Or(o.text("context"), o.Name),
			Source:  o.Node,

			syncInterface: o.text("syncInterface"),
		}
		if cluster.ConfigMap.Name == VRIDPlanConfigMap {
			r.found.Errorf(configMap.At("name"), "%s: the ConfigMap %q is for its VRID plans", subjectOf(o), VRIDPlanConfigMap).
				Fix("give the neighbor ConfigMap another name")
		}
		r.clusters[o.Name] = cluster
		r.topology.Clusters = append(r.topology.Clusters, cluster)
	}
}

// resolveNeighbors links each cluster that has a gateway with its parent, its
// children and its peers.
func (r *resolver) resolveNeighbors() {
	r.chooseClusterGateways()
	parents := r.resolveParents()
	for _, cluster := range r.topology.Clusters {
		link(cluster, nearestWithGateway(cluster, parents))
		r.linkPeers(cluster)
	}
	for _, cluster := range r.topology.Clusters {
		slices.SortFunc(cluster.Neighbors, func(a, b *Cluster) int { return strings.Compare(a.Name, b.Name) })
		cluster.Neighbors = slices.Compact(cluster.Neighbors)
		if cluster.Gateway != nil && cluster.ConfigMap.Fornax && len(cluster.Neighbors) == 0 {
			r.unserved(cluster.Source.Field("configMap").At("format"),
				"cluster %q has no neighbor, and the fornax gateway needs at least one", cluster.Name).
				Fix("give it a parent, a child or a peer that has a gateway")
		}
	}
}

// nearestWithGateway shortens the chains that it walks, so that each is walked once.
func nearestWithGateway(cluster *Cluster, parents map[*Cluster]*Cluster) *Cluster {
	if parent := parents[cluster]; parent != nil && parent.Gateway == nil {
		parents[cluster] = nearestWithGateway(parent, parents)
	}
	return parents[cluster]
}

func link(a, b *Cluster) {
	if b != nil && a.Gateway != nil && b.Gateway != nil {
		a.Neighbors = append(a.Neighbors, b)
		b.Neighbors = append(b.Neighbors, a)
	}
}

func (r *resolver) chooseClusterGateways() {
	for _, gateway := range r.topology.Gateways {
		if cluster := r.clusters[gateway.Cluster]; cluster.Gateway == nil || gateway.Priority > cluster.Gateway.Priority {
			cluster.Gateway = gateway
		}
	}
	for o := range r.root.each("clusters") {
		if !r.refer(subjectOf(o), o.Field("gateway"), "gateways") {
			continue
		}
		switch gateway := r.topology.Gateway(o.text("gateway")); {
		case gateway == nil:
		case gateway.Cluster == o.Name:
			r.clusters[o.Name].Gateway = gateway
		default:
			r.found.Errorf(o.At("gateway"), "%s: gateway %q belongs to cluster %q", subjectOf(o), gateway.Name, gateway.Cluster).
				Note(gateway.Source.At("cluster"), "its cluster is set here").
				Fix("name one of this cluster's gateways, or leave the field out")
		}
	}
}

// resolveParents returns each cluster's parent, with every cycle reported and cut.
func (r *resolver) resolveParents() map[*Cluster]*Cluster {
	parents := map[*Cluster]*Cluster{}
	for o := range r.root.each("clusters") {
		if r.refer(subjectOf(o), o.Field("parent"), "clusters") {
			parents[r.clusters[o.Name]] = r.clusters[o.text("parent")]
		}
	}
	const maxListed = 20
	reachedFrom := map[*Cluster]*Cluster{}
	for _, start := range r.topology.Clusters {
		at := start
		for at != nil && reachedFrom[at] == nil {
			reachedFrom[at] = start
			at = parents[at]
		}
		if at == nil || reachedFrom[at] != start {
			continue
		}
		d := r.found.Errorf(at.Source.At("parent"), "cluster %q is its own ancestor: %s", at.Name, at.Name)
		for next := parents[at]; next != at && len(d.Notes) < maxListed; next = parents[next] {
			d.Message += " -> " + next.Name
			d.Note(next.Source.At("parent"), "the parent of %q is set here", next.Name)
		}
		d.Message += " -> " + at.Name
		d.Fix("break the cycle; clusters that are only neighbors can be peers")
		delete(parents, at)
	}
	return parents
}

func (r *resolver) linkPeers(cluster *Cluster) {
	who := subject{noun: "cluster", name: cluster.Name}
	for _, reference := range cluster.Source.Field("peers").children() {
		if !r.refer(who, reference, "clusters") {
			continue
		}
		// A cluster may list itself, so that one list can describe a full mesh.
		peer := r.clusters[reference.Text]
		if peer == nil || peer == cluster {
			continue
		}
		for _, end := range []*Cluster{cluster, peer} {
			if end.Gateway == nil {
				r.unserved(reference.Position, "%s: peer %q is no neighbor, because %q has no gateway", who, peer.Name, end.Name).
					Fix("give cluster %q a gateway", end.Name)
			}
		}
		link(cluster, peer)
	}
}
