// Package explain traces each value of a topology to where it was set, and each
// backend to what a host makes of it.
package explain

import (
	"slices"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/topology"
)

const formatVersion = 1

// Report explains one target.
type Report struct {
	Version int    `json:"version"`
	Target  string `json:"target"`
	// Host is empty in a report on the whole fleet.
	Host    string    `json:"host,omitzero"`
	Objects []*Object `json:"objects"`
	// Agent is nil unless the host's agent answered.
	Agent *Agent `json:"agent,omitzero"`
}

// Object is a service, a route or any other entry of the topology.
type Object struct {
	Path   string   `json:"path"`
	Notes  []string `json:"notes,omitempty"`
	Values []Value  `json:"values"`
	// Pools hold what a service has in each pool, beyond or in place of Values.
	Pools []Placement `json:"pools,omitempty"`
	// Hosts hold what the gateways make of a service.
	Hosts []HostGroup `json:"hosts,omitempty"`

	subject subject
}

// Placement is a service in one pool.
type Placement struct {
	Pool   string  `json:"pool"`
	Values []Value `json:"values"`
}

type explainer struct {
	fleet    *compile.Inspection
	root     *topology.Node
	topology *topology.Topology
	lock     lockLines
	// placed holds the entries of each service, one for each of its pools.
	placed map[string][]*topology.Service
}

// Explain resolves a target: a service, SERVICE/BACKEND, an address with or
// without a port, or the path of an object or a field.
func Explain(fleet *compile.Inspection, target string) (*Report, error) {
	e := &explainer{fleet: fleet, lock: indexLock(fleet.LockFile), placed: map[string][]*topology.Service{}}
	e.root, e.topology = fleet.View(fleet.Host)
	for _, service := range e.topology.Services {
		e.placed[service.Name] = append(e.placed[service.Name], service)
	}
	subjects, err := e.resolve(target)
	if err != nil {
		return nil, err
	}
	report := &Report{Version: formatVersion, Target: target, Host: fleet.Host, Objects: []*Object{}}
	for _, s := range subjects {
		object, err := e.object(s)
		if err != nil {
			return nil, err
		}
		report.Objects = append(report.Objects, object)
	}
	e.addHosts(report.Objects)
	return report, nil
}

func (e *explainer) object(s subject) (*Object, error) {
	o := &Object{Path: s.path.String(), subject: s}
	node := e.root.Field(s.path...)
	for _, removal := range removalsOf(e.root.Field(s.path[:len(s.path)-1]...), s.name()) {
		o.Values = append(o.Values, removalAt(nil, removal))
	}
	if node == nil && s.path[0] == "defaults" {
		node = &topology.Node{Name: "defaults", Kind: topology.Struct}
	}
	if node == nil {
		return o, nil
	}
	o.Values = append(o.Values, e.valuesOf(s.path, node)...)
	if s.isService() {
		e.addPlacements(o, node)
	} else {
		o.Values = append(o.Values, e.derived(s, node)...)
	}
	return o, o.narrow()
}

// narrow keeps the values at and below the subject's field.
func (o *Object) narrow() error {
	field := o.subject.field
	if field == "" {
		return nil
	}
	all := slices.Clone(o.Values)
	isOther := func(v Value) bool { return !v.answers(field) }
	o.Values = slices.DeleteFunc(o.Values, isOther)
	for i := range o.Pools {
		all = append(all, o.Pools[i].Values...)
		o.Pools[i].Values = slices.DeleteFunc(o.Pools[i].Values, isOther)
	}
	o.Pools = slices.DeleteFunc(o.Pools, func(p Placement) bool { return len(p.Values) == 0 })
	if len(o.Values)+len(o.Pools) == 0 {
		return noSuchField(o.Path, field, all)
	}
	return nil
}
