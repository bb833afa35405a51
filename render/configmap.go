package render

import (
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/vipsmith/vipsmith/topology"
)

// ConfigMap holds the keys that vipsmith owns in a Kubernetes ConfigMap.
type ConfigMap struct {
	Name, Namespace string
	Data            map[string]string
}

// Neighbors renders a cluster's neighbor ConfigMap. A cluster with no gateway
// has none, and gives nil.
func Neighbors(cluster *topology.Cluster) *ConfigMap {
	if cluster.Gateway == nil {
		return nil
	}
	data := map[string]string{"gateway_host_ip": cluster.Gateway.Address.String()}
	neighbors := neighborAddresses(cluster)
	if cluster.ConfigMap.Fornax {
		data["gateway_name"], neighbors = cluster.Name, namedNeighbors(cluster)
	}
	if neighbors != "" {
		data["gateway_neighbors"] = neighbors
	}
	return &ConfigMap{Name: cluster.ConfigMap.Name, Namespace: cluster.ConfigMap.Namespace, Data: data}
}

func neighborAddresses(cluster *topology.Cluster) string {
	var addresses []netip.Addr
	for _, neighbor := range cluster.Neighbors {
		addresses = append(addresses, neighbor.Gateway.Address)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	var texts []string
	for _, address := range slices.Compact(addresses) {
		texts = append(texts, address.String())
	}
	return strings.Join(texts, ", ")
}

func namedNeighbors(cluster *topology.Cluster) string {
	var pairs []string
	for _, neighbor := range cluster.Neighbors {
		pairs = append(pairs, neighbor.Name+"="+neighbor.Gateway.Address.String())
	}
	return strings.Join(pairs, ",")
}

// YAML returns the ConfigMap as a manifest for kubectl.
func (c *ConfigMap) YAML() []byte {
	// Maps of strings cannot fail to be encoded.
	text, _ := yaml.Marshal(map[string]any{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   map[string]string{"name": c.Name, "namespace": c.Namespace},
		"data":       c.Data,
	})
	return text
}
