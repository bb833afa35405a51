// Package harm holds valid commits that would stop a service, and a site to try them on.
package harm

// A Harm is one mistake in one field.
type Harm struct {
	Field string
	// Service is the one that it would stop, and Layer what it lays over the site.
	Service, Layer string
	// IsReverted says that it shows only once it is applied.
	IsReverted bool
	// Evidence is part of the verdict.
	Evidence string
}

const failsCheck, probesFail, clientsWait = "fails the new check", "probes through this host's table", "unanswered"

// eitherFails is in the verdicts of both the probes and the clients, for a harm that either may show first.
const eitherFails = "answered"

// Catalogue has one for each field whose harm a trial can see.
var Catalogue = []Harm{
	{"check.path", "web", `services: web: check: path: "/helthz"`, false, "status 404"},
	{"check.port", "web", `services: web: check: port: 8008`, false, "refused"},
	{"check.type", "web", `services: web: check: type: "https"`, false, failsCheck},
	{"check.host", "web", `services: web: check: host: "wbe.example"`, false, "status 421"},
	{"check.status", "web", `services: web: check: status: [204]`, false, "status 200"},
	{"check.expect", "web", `services: web: check: expect: "^OK$"`, false, "does not match"},
	{"check.digest", "web", `services: web: check: digest: "00112233445566778899aabbccddeeff"`, false, "digest"},
	{"check.timeout", "web", `services: web: check: timeout: "10ms"`, false, "timed out"},
	{"check.requests", "web", `services: web: check: requests: db: path: "/raedy"`, false, "/raedy"},
	{"check.insecure", "tls", `services: tls: check: insecure: false`, false, "certificate"},
	{"check.query", "dns", `services: dns: check: query: "wbe.example"`, false, "NXDOMAIN"},
	{"check.send", "lines", `services: lines: check: send: "no end of line"`, false, "timed out"},
	{"check.command", "plain", `services: plain: check: {type: "exec", command: ["absent"]}`, false, "absent"},
	{"ports.check", "web", `services: web: ports: main: check: {type: "http", path: "/helthz"}`, false, "status 404"},
	{"ports.targetPort", "web", `services: web: ports: main: targetPort: 8008`, false, "refused"},
	{"ports.targetPort, with no check", "plain", `services: plain: ports: main: targetPort: 8008`, false, "does not answer there"},
	{"backends.address", "plain", `services: plain: backends: b2: address: "10.1.0.22"`, false, "10.1.0.22"},
	{"backends.ports", "plain", `services: plain: backends: b2: ports: main: 8008`, false, "10.1.0.2:8008"},
	{"backends.check", "lines", `services: lines: backends: b1: check: {type: "tcp", port: 8008}`, false, "refused"},
	{"backends.maxConnections", "lines", `services: lines: backends: b1: maxConnections: 1`, false, "maxConnections"},
	{"quorum", "web", `services: web: quorum: 200`, false, "weigh less than 200"},
	{"routes.via", "plain", `routes: far: {prefix: "10.1.0.2/32", method: "nat", via: "10.1.0.22"}`, false, "10.1.0.22"},
	{"pools.interface", "web", `pools: main: interface: "eht0"`, false, `"eht0" does not exist`},
	{"pools.vrrp.interface", "web", `pools: main: vrrp: interface: "eht0"`, false, `"eht0" does not exist`},
	{"pools.vrrp.passwordFile", "web", `pools: main: vrrp: {version: 2, passwordFile: "/etc/vipsmith/vrrp/absent"}`, false, "password file"},
	{"gateways.interface", "web", `gateways: gw: interface: "eth1"`, false, `in none of "eth1"`},
	{"gateways.interfaces", "web", `gateways: gw: interfaces: main: "eht0"`, false, `"eht0" does not exist`},
	{"gateways.address", "web", `gateways: gw: address: "192.0.2.22"`, false, "no interface holds"},
	{"gateways.track", "web", `gateways: gw: track: ["eht1"]`, false, `"eht1" does not exist`},
	{"interface", "web", `services: web: interface: "eth1"`, false, `in none of "eth1"`},
	{"track", "web", `services: web: track: proxy: process: "haprxy"`, false, "tracker proxy"},
	{"notify", "own", `services: own: notify: ["on-roel"]`, false, "on-roel"},
	{"vip", "stranger", `services: new: {pools: ["main"], vip: "192.0.2.150", vrid: 150}`, false, strangerMAC},
	{"vip, of IPv6", "stranger6", `services: new: {pools: ["main"], vip: "2001:db8::150", vrid: 150}`, false, strangerMAC},

	{"method, to dr", "plain", `services: plain: method: "dr"`, true, eitherFails},
	{"method, to tunnel", "direct", `services: direct: method: "tunnel"`, true, eitherFails},
	{"method, for UDP", "dns", `services: dns: method: "dr"`, true, probesFail},
	{"backends.method", "plain", `services: plain: backends: b2: method: "dr"`, true, eitherFails},
	{"backends, with no VIP", "direct", `services: direct: backends: b1: address: "10.1.0.1"`, true, eitherFails},
	{"backends, with no route back", "web", `services: web: backends: b3: address: "10.1.0.3"`, true, clientsWait},
	{"backends, with no route back and a light load", "tls", `services: tls: backends: b3: address: "10.1.0.3"`, true, clientsWait},
	{"routes.method", "plain", `routes: near: {prefix: "10.1.0.2/32", method: "tunnel"}`, true, ""},
	{"tunnel.type", "tunneled", `services: tunneled: tunnel: type: "gre"`, true, eitherFails},
	{"snat", "masked", `services: masked: snat: false`, true, clientsWait},
	{"hostRoutes", "plain", `services: own: hostRoutes: back: {prefix: "10.1.0.0/25", via: "192.0.2.77"}`, true, ""},
	{"hostRules", "plain", `services: own: {hostRoutes: out: {prefix: "0.0.0.0/0", via: "192.0.2.77", table: 7}, hostRules: back: {to: "10.1.0.0/24", table: 7}}`, true, ""},
}

const strangerMAC = "02:00:00:00:01:50"
