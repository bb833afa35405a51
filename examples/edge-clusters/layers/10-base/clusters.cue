package topology

clusters: {
	cloud: {}

	// A region has no gateway, so its factories attach to the cloud.
	europe: parent: "cloud"
	"factory-lyon": {parent: "europe", peers: ["factory-turin"]}
	"factory-turin": parent: "europe"

	// This cluster runs the fornax gateway, which reads name=address pairs.
	"line-1": {parent: "factory-lyon", configMap: format: "fornax"}
}

gateways: {
	"cloud-1": {cluster: "cloud", address: "192.0.2.1", priority: 150}
	"cloud-2": {cluster: "cloud", address: "192.0.2.2"}
	"lyon-1": {cluster: "factory-lyon", address: "198.51.100.1"}
	"turin-1": {cluster: "factory-turin", address: "203.0.113.1"}
	"line-1": {cluster: "line-1", address: "198.51.100.129"}
}
