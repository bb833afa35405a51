package state

import (
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Each record has a file of its own, so that damage to one spares the others.
type record interface {
	fileName() string
}

func (*Owned) fileName() string   { return "owned.json" }
func (*Applied) fileName() string { return "applied.json" }
func (*Orders) fileName() string  { return "orders.json" }
func (*Pods) fileName() string    { return "pods.json" }
func (*Runtime) fileName() string { return "runtime.json" }

// Pods holds the last known endpoints of Kubernetes Services.
type Pods struct {
	Endpoints render.Endpoints `json:"endpoints,omitempty"`
}

// Owned lists what the agent may delete. A thing enters it before it is created.
type Owned struct {
	Services  []render.Frontend `json:"services,omitempty"`
	Addresses []render.Address  `json:"addresses,omitempty"`
	// Leases are the VIPs of virtual routers.
	Leases      []render.Address    `json:"leases,omitempty"`
	SyncDaemons []kernel.SyncDaemon `json:"syncDaemons,omitempty"`
	// Firewall stands for the nftables table.
	Firewall bool `json:"snat,omitzero"`
	// Forwarding lists the families in which the agent turned forwarding on.
	Forwarding []topology.Family `json:"forwarding,omitempty"`
	// Complete is false in the record of a release that did not list those, and
	// whose plans do not say which VIPs are open.
	Complete bool `json:"complete,omitzero"`
}

// Applied is the last good state, and the ones before it.
type Applied struct {
	// History ends with the revision that is in force.
	History []Revision `json:"history"`
}

// Current returns the revision that is in force, or nil.
func (a *Applied) Current() *Revision {
	if len(a.History) == 0 {
		return nil
	}
	return &a.History[len(a.History)-1]
}

// What a rollback can reach. Many commits leave one host's plan as it is.
const (
	keptRevisions = 100
	keptPlans     = 10
)

// With returns the record after one more revision.
func (a *Applied) With(revision Revision) *Applied {
	history := append(slices.Clone(a.History), revision)
	plans := map[string]bool{}
	for i, r := range slices.Backward(history) {
		if plans[r.Plan] = true; len(plans) > keptPlans {
			history = history[i+1:]
			break
		}
	}
	// Quiet commits give way first, so that they cannot push an earlier plan out.
	for i := 1; len(history) > keptRevisions && i < len(history); i++ {
		if history[i].Plan == history[i-1].Plan {
			history = slices.Delete(history, i-1, i)
		}
	}
	return &Applied{History: history[max(0, len(history)-keptRevisions):]}
}

// Revision is the sources at one moment.
type Revision struct {
	// Commit and Subject are the first source's, and empty for a directory.
	Commit  string `json:"commit,omitzero"`
	Subject string `json:"subject,omitzero"`
	// Commits holds every source's, in order.
	Commits []string `json:"commits,omitempty"`
	// Signed holds their committers' dates, if signatures were required.
	Signed []time.Time `json:"signed,omitempty"`
	// Digest covers the documents that this host reads.
	Digest string `json:"digest,omitzero"`
	// Plan is the hash of the plan that they gave.
	Plan string    `json:"plan,omitzero"`
	Time time.Time `json:"time"`
	// Complete is false for a plan of a release that knew no closed VIPs.
	Complete bool `json:"complete,omitzero"`
	// Undone is set once a rollback has gone past it.
	Undone bool `json:"undone,omitzero"`
}

// Same reports whether two revisions are the same sources with the same plan.
func (r *Revision) Same(other *Revision) bool {
	return r != nil && other != nil && slices.Equal(r.Commits, other.Commits) && r.Digest == other.Digest && r.Plan == other.Plan
}

// Names reports whether a hash, which may be abbreviated, is a source's commit.
func (r *Revision) Names(commit string) bool {
	return slices.ContainsFunc(r.Commits, func(hash string) bool { return strings.HasPrefix(hash, strings.ToLower(commit)) })
}

// InGit reports whether any of the sources is a git repository.
func (r *Revision) InGit() bool {
	return slices.ContainsFunc(r.Commits, func(commit string) bool { return commit != "" })
}

// Name is the abbreviated commit, or for a directory the digest of its files.
func (r *Revision) Name() string {
	const length = 12
	if r.Commit != "" {
		return r.Commit[:min(length, len(r.Commit))]
	}
	return "files-" + r.Digest[:min(length, len(r.Digest))]
}

// Orders are what an operator has asked for, beside git.
type Orders struct {
	Hold       *Hold           `json:"hold,omitzero"`
	Rollback   *Rollback       `json:"rollback,omitzero"`
	Removal    *Removal        `json:"removal,omitzero"`
	Rewind     *Rewind         `json:"rewind,omitzero"`
	HandedOver bool            `json:"handedOver,omitzero"`
	Drains     []serving.Drain `json:"drains,omitempty"`
}

// A Hold keeps new commits out.
type Hold struct {
	Reason string    `json:"reason,omitzero"`
	Since  time.Time `json:"since"`
	// Until is zero for a hold that lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
}

// A Rollback keeps out the revisions that were known when it was ordered, and their plans.
type Rollback struct {
	From  []Revision `json:"from"`
	Since time.Time  `json:"since"`
}

// A Removal is a plan that the removal guard holds.
type Removal struct {
	Plan     string `json:"plan"`
	Summary  string `json:"summary"`
	Approved bool   `json:"approved,omitzero"`
}

// A Rewind is a signed revision that is held for being older than the applied one.
type Rewind struct {
	Commits  []string `json:"commits"`
	Approved bool     `json:"approved,omitzero"`
}

// Runtime is what the agent has learnt while running. Losing it costs no service.
type Runtime struct {
	Health map[health.Key]health.State `json:"health,omitempty"`
	serving.Memory
}
