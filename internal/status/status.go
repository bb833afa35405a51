// Package status describes a running agent, as JSON, as text and as metrics.
package status

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/vipsmith/vipsmith/internal/endpoints"
	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/vrrp"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Version is the format version of Status.
const Version = 1

// Status is an agent at one moment.
type Status struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	// Build is the agent's own version and commit.
	Build   string    `json:"build"`
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	DryRun  bool      `json:"dryRun,omitzero"`
	Sources []string  `json:"sources"`

	// LastAttempt is the latest poll, whatever came of it.
	LastAttempt *Attempt `json:"lastAttempt"`
	// LastSuccess is when a poll last found the sources readable and valid.
	LastSuccess *time.Time `json:"lastSuccess"`
	// Applied is the last good state.
	Applied *Commit `json:"applied"`
	// Rejected is the newest commit, if that is invalid, untrusted, or not for this host.
	Rejected *Rejection `json:"rejected"`
	// Held is the newest commit, if that is valid but must wait.
	Held *Held `json:"held"`
	// Rewritten is the commit that came with the latest force-push or rewind.
	Rewritten *Commit `json:"rewritten,omitzero"`
	// History is what a rollback can return to, the newest first.
	History []Commit `json:"history"`

	// Converged says that the kernel holds the applied plan.
	Converged bool `json:"converged"`
	// Failures say why it does not.
	Failures []string `json:"failures"`
	Warnings []string `json:"warnings"`
	// Drift is the latest difference that something else made. A dry run lists
	// all that it would change.
	Drift *Drift `json:"drift,omitzero"`

	Hold       *state.Hold     `json:"hold"`
	HandedOver bool            `json:"handedOver"`
	Drains     []serving.Drain `json:"drains"`

	Counters Counters  `json:"counters"`
	Services []Service `json:"services"`
	// Foreign lists the IPVS services that the agent leaves alone.
	Foreign []string `json:"foreign"`
	Routers []Router `json:"routers"`
	// Addresses are the VIPs of "static" pools.
	Addresses []render.Address `json:"addresses,omitempty"`
	// Endpoints are the Kubernetes Services whose pods are backends.
	Endpoints []endpoints.Status `json:"endpoints,omitempty"`
	// Events are the latest lines of the log, the newest first.
	Events []Event `json:"events"`
}

// Attempt is one poll.
type Attempt struct {
	Time time.Time `json:"time"`
	// Error says why the sources could not be read.
	Error string `json:"error,omitzero"`
	// Transient says that the error may pass without anyone's help.
	Transient bool `json:"transient,omitzero"`
	// Failures counts the polls in a row that had an error.
	Failures int `json:"failures,omitzero"`
}

// Commit is the sources at one moment.
type Commit struct {
	// Commit is the full hash or, for a directory, "files-" and a digest.
	Commit  string    `json:"commit"`
	Subject string    `json:"subject,omitzero"`
	Time    time.Time `json:"time"`
}

// CommitOf describes a revision.
func CommitOf(revision *state.Revision) Commit {
	if revision.Commit == "" {
		return Commit{Commit: revision.Name(), Time: revision.Time}
	}
	return Commit{revision.Commit, revision.Subject, revision.Time}
}

// Short abbreviates the hash.
func (c Commit) Short() string {
	if IsHash(c.Commit) {
		return c.Commit[:min(len(c.Commit), 12)]
	}
	return c.Commit
}

// Rejection is a commit that needs a person.
type Rejection struct {
	Commit
	Reason      string               `json:"reason"`
	Diagnostics topology.Diagnostics `json:"diagnostics,omitempty"`
}

// What can hold a commit.
const (
	ByHold     = "hold"
	ByRollback = "rollback"
	ByRewind   = "rewind"
	ByGuard    = "removal-guard"
	ByDisk     = "disk"
)

// Held is a valid commit that is not applied.
type Held struct {
	Commit
	By     string `json:"by"`
	Reason string `json:"reason"`
}

// Drift is one finding of changes by others.
type Drift struct {
	Time  time.Time `json:"time"`
	Count int       `json:"count"`
	// Operations are the first of those that undo it.
	Operations []string `json:"operations"`
}

// Counters count from the agent's start.
type Counters struct {
	Polls        uint64 `json:"polls"`
	PollFailures uint64 `json:"pollFailures"`
	Rejections   uint64 `json:"rejections"`
	Evaluations  uint64 `json:"evaluations"`
	Writes       uint64 `json:"writes"`
	Failures     uint64 `json:"failures"`
	Drift        uint64 `json:"drift"`
}

// Service is one IPVS service of the plan.
type Service struct {
	Name      string    `json:"name"`
	Pool      string    `json:"pool,omitzero"`
	Port      string    `json:"port,omitzero"`
	Frontend  string    `json:"frontend"`
	Scheduler string    `json:"scheduler"`
	Quorum    bool      `json:"quorum"`
	Backends  []Backend `json:"backends"`
	// Leaving are destinations that the plan no longer has, and whose connections go on.
	Leaving []Leaving `json:"leaving,omitempty"`
}

// Backend is one backend at one port.
type Backend struct {
	Name    string         `json:"name"`
	Address netip.AddrPort `json:"address"`
	// Via is the second-tier balancer that stands in for the backend, if any does.
	Via    netip.AddrPort  `json:"via,omitzero"`
	Method topology.Method `json:"method"`
	// Weight is the plan's.
	Weight   uint32 `json:"weight"`
	Fallback bool   `json:"fallback,omitzero"`
	// Serving says that it gets new connections.
	Serving bool `json:"serving"`
	Drained bool `json:"drained,omitzero"`
	// Health is nil for a backend with no check.
	Health *health.Status `json:"health,omitzero"`
}

// Destination returns the address to which IPVS sends the backend's traffic.
func (b Backend) Destination() netip.AddrPort { return cmp.Or(b.Via, b.Address) }

// Leaving is a removed destination that is draining.
type Leaving struct {
	Address     netip.AddrPort `json:"address"`
	Connections uint64         `json:"connections"`
	Deadline    time.Time      `json:"deadline"`
}

// Router is one virtual router.
type Router struct {
	Pool     string   `json:"pool"`
	Services []string `json:"services"`
	vrrp.Status
}
