package compile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/vipsmith/vipsmith/internal/compile/literal"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// maxValues bounds the memory that the results take in this process.
	maxValues = 10_000_000
	// A long text counts as one more value for each this many bytes.
	bytesPerValue = 128
	// All directories together may take this many times the limit of one.
	totalTimeFactor = 10
)

type evaluation struct {
	schema.Result
	values int
}

type cache map[[sha256.Size]byte]evaluation

// evaluate makes sure that the cache has every unit, and forgets all others.
func (c *Compiler) evaluate(ctx context.Context, units []*unit) error {
	var missing []*unit
	var jobs []sandbox.Job
	next, values := cache{}, 0
	const evaluating = "evaluating directories"
	defer c.Progress(evaluating, len(units), len(units))
	for i, u := range units {
		c.Progress(evaluating, i-len(jobs), len(units))
		if known, ok := c.cache[u.key]; ok {
			next[u.key], values = known, values+known.values
		} else if plain := literal.Evaluate(u.files, u.dir, min(maxValues-values, int(c.limits.Memory/bytesPerValue/2))); plain != nil {
			next[u.key] = u.stamped(schema.Result{Values: plain}, nil)
			values, c.evaluations = values+next[u.key].values, c.evaluations+1
		} else {
			missing, jobs = append(missing, u), append(jobs, sandbox.Job{Files: u.files, Dir: u.dir})
		}
	}
	c.cache = next
	var mutex sync.Mutex
	finished := 0
	return c.run(ctx, missing, jobs, func(i int, result schema.Result) error {
		evaluated := missing[i].stamped(result, map[string]string{})
		mutex.Lock()
		defer mutex.Unlock()
		c.evaluations++
		if values += evaluated.values; values > maxValues {
			return &sandbox.LimitError{Job: i, Reason: fmt.Sprintf("takes the sources past %d values", maxValues), Hint: "split the fleet into several repositories"}
		}
		next[missing[i].key] = evaluated
		finished++
		c.Progress(evaluating, len(units)-len(jobs)+finished, len(units))
		return nil
	})
}

// run turns a limit into a diagnostic. The i-th job is for the i-th unit.
func (c *Compiler) run(ctx context.Context, units []*unit, jobs []sandbox.Job, done func(int, schema.Result) error) error {
	total := totalTimeFactor * c.limits.Timeout
	ctx, cancel := context.WithTimeoutCause(ctx, total, &sandbox.LimitError{
		Reason: fmt.Sprintf("and the others take longer than %s together to evaluate", total), Hint: "raise --eval-timeout",
	})
	defer cancel()
	err := sandbox.Run(ctx, c.limits, jobs, done)
	if limit, ok := errors.AsType[*sandbox.LimitError](err); ok {
		u := units[limit.Job]
		var found topology.Diagnostics
		found.Errorf(topology.StartOf(u.prefix+u.dir), "%v", limit).Fix("%s", limit.Hint)
		return &InvalidError{Diagnostics: found, OverLimit: true}
	}
	return err
}

// stamped gives a unit's values their layer and their source's name. With a map
// for it, equal names come to share their memory.
func (u *unit) stamped(result schema.Result, names map[string]string) evaluation {
	s := stamper{unit: u, names: names}
	s.result(result)
	return evaluation{result, s.count}
}

type stamper struct {
	unit  *unit
	names map[string]string
	count int
}

func (s *stamper) result(result schema.Result) {
	if result.Values != nil {
		s.node(result.Values)
	}
	for _, d := range result.Diagnostics {
		d.Position.File = s.unit.prefix + d.Position.File
		for i := range d.Notes {
			d.Notes[i].Position.File = s.unit.prefix + d.Notes[i].Position.File
		}
	}
}

func (s *stamper) node(n *topology.Node) {
	s.count += 1 + (len(n.Name)+len(n.Text))/bytesPerValue
	n.Layer, n.Name, n.Position.File = s.unit.layer, s.intern(n.Name), s.intern(s.unit.prefix+n.Position.File)
	for _, child := range n.Children {
		s.node(child)
	}
}

func (s *stamper) intern(text string) string {
	if known, ok := s.names[text]; ok {
		return known
	} else if s.names != nil {
		s.names[text] = text
	}
	return text
}

// layer joins the evaluated directories of a layer.
func (c *Compiler) layer(files *layerFiles, found *topology.Diagnostics) *topology.Layer {
	*found = append(*found, files.found...)
	partial := files.found.HasErrors()
	var directories []*topology.Node
	for _, u := range files.units {
		result := c.cache[u.key]
		*found = append(*found, result.Diagnostics...)
		directories, partial = append(directories, result.Values), partial || result.Partial
	}
	if partial {
		directories = append(directories, &topology.Node{Kind: topology.Invalid})
	}
	layer, problems := topology.NewLayer(files.name, directories...)
	*found = append(*found, problems...)
	return layer
}

// checkHelpers refuses data and templates above the layers. Every layer would
// inherit them, and so undo the overrides of the one before.
func (c *Compiler) checkHelpers(helpers []*unit, found *topology.Diagnostics) {
	for _, u := range helpers {
		for _, at := range c.layer(&layerFiles{name: u.layer, units: []*unit{u}}, found).Places() {
			found.Errorf(at, "this belongs in a layer: files above the layers hold only hidden helpers and definitions").
				Fix("move data and templates to a directory such as %s/10-base/, and constraints to %s/", layersDir, policyDir)
		}
	}
}

// checkPolicy applies every policy directory to a merge.
func (c *Compiler) checkPolicy(ctx context.Context, policy *layerFiles, merged topology.Merged) (topology.Diagnostics, error) {
	if len(policy.units) == 0 {
		return nil, nil
	}
	var units []*unit
	var jobs []sandbox.Job
	for _, view := range merged.Views() {
		for _, u := range policy.units {
			units, jobs = append(units, u), append(jobs, sandbox.Job{Files: u.files, Dir: u.dir, View: view})
		}
	}
	results := make([]topology.Diagnostics, len(jobs))
	err := c.run(ctx, units, jobs, func(i int, result schema.Result) error {
		results[i] = result.Diagnostics
		return nil
	})
	return slices.Concat(results...), err
}
