package compile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// unit is one directory to evaluate, with every file that CUE may read for it.
type unit struct {
	dir, layer, prefix string
	files              schema.Files
	// key covers the whole input, so a cached result is good while it is equal.
	key [sha256.Size]byte
}

// layer reads a directory and all that is below it.
func (t *tree) layer(root, pkg string) *layerFiles {
	layer := &layerFiles{name: root}
	if root == "." {
		layer.name = strings.TrimSuffix(t.prefix, "/")
	}
	var visit func(dir string)
	visit = func(dir string) {
		name := path.Base(dir)
		switch {
		case strings.HasPrefix(name, "_"):
			layer.found.Errorf(t.startOf(dir), `CUE would silently skip this directory, because its name starts with "_"`).
				Fix("rename it, or move it out of the layer")
			return
		case name == "cue.mod":
			layer.found.Errorf(t.startOf(dir), "CUE would silently skip the directory that holds this, as a module of its own").
				Fix("delete it: only the root of a source has a cue.mod")
			return
		case strings.Count(dir, "/") > maxDepth:
			layer.found.Errorf(t.startOf(dir), "the directory lies more than %d levels deep", maxDepth).Fix("move it up")
			return
		}
		layer.found = append(layer.found, t.inspect(dir, pkg, true)...)
		if u := t.unit(dir, pkg, layer.name, &layer.found); u != nil {
			layer.units = append(layer.units, u)
		}
		for _, sub := range t.list(dir).subdirectories {
			if dir != "." || sub != "cue.mod" {
				visit(path.Join(dir, sub))
			}
		}
	}
	visit(root)
	return layer
}

const notRead = "this file is not read: a layer holds only .cue documents"

// nearlyCUE is what an editor or a slip makes of the extension. A backup's, such as .cue.orig, is meant.
var nearlyCUE = regexp.MustCompile(`(?i)([.,]cue(\.(txt|text|rtf))+|\.cue[. ]+|[,_ ]cue|\.(cu|ceu|uce|que|cuee|cues))$`)

// inspect reports a directory's unreadable files and, inside a layer, those that
// CUE would silently skip.
func (t *tree) inspect(dir, pkg string, inLayer bool) topology.Diagnostics {
	l := t.list(dir)
	found := slices.Clone(l.found)
	// A link in hosts/ concerns only the host of that name.
	for _, name := range l.links {
		if dir != hostsDir || t.prefix != "" {
			t.reportLink(path.Join(dir, name), &found)
		}
	}
	for _, d := range l.documents {
		if reason, hint, line := d.whySkipped(pkg); reason != "" && inLayer {
			found.Errorf(t.lineOf(d.name, line), "CUE would silently skip this document, because %s", reason).Fix("%s", hint)
		}
	}
	for _, name := range l.otherFiles {
		switch extension := strings.ToLower(path.Ext(name)); {
		case !inLayer:
		case extension == ".cue":
			found.Errorf(t.startOf(path.Join(dir, name)), "CUE would silently skip this document, because its extension is not in lower case").
				Fix("end its name in .cue")
		case slices.Contains([]string{".json", ".yaml", ".yml", ".toml"}, extension):
			d := found.Warnf(t.startOf(path.Join(dir, name)), notRead)
			d.Fix(`convert it with "cue import -p %s", or move it out of the layer`, pkg)
			// Beside the document that was made of it, nothing is lost.
			_, unconverted := fs.Stat(t.files, path.Join(dir, strings.TrimSuffix(name, path.Ext(name))+".cue"))
			d.FailsCheck = unconverted != nil
		case nearlyCUE.MatchString(name):
			found.Mistakef(t.startOf(path.Join(dir, name)), notRead).Fix("rename it to %q, or move it out of the layer", nearlyCUE.ReplaceAllString(name, ".cue"))
		case (extension == "" || extension == ".txt") && t.startsAsDocument(path.Join(dir, name), pkg):
			found.Mistakef(t.startOf(path.Join(dir, name)), notRead).Fix("rename it to %q, or move it out of the layer", strings.TrimSuffix(name, path.Ext(name))+".cue")
		}
	}
	return found
}

func (t *tree) startsAsDocument(name, pkg string) bool {
	const maxSize = 1 << 20
	info, err := fs.Stat(t.files, name)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSize || !t.budget.spend(t.prefix+name, info.Size(), 0) {
		return false
	}
	content, _ := readAtMost(t.files, name, info.Size())
	header, _ := schema.ReadHeader([]byte(textfile.Plain(content)))
	return header.Package == pkg
}

func (d *document) whySkipped(pkg string) (reason, hint string, line int) {
	name := path.Base(d.name)
	for _, attribute := range []string{"if", "ignore"} {
		if line, has := d.header.Attributes[attribute]; has {
			return "of @" + attribute, "delete the attribute, or move the file out of the layer", line
		}
	}
	switch {
	case strings.HasPrefix(name, "_"):
		return `its name starts with "_"`, "rename it, or move it out of the layer", 1
	case strings.HasSuffix(name, "_test.cue"), strings.HasSuffix(name, "_tool.cue"):
		return "its name ends in " + name[len(name)-len("_test.cue"):], "rename it, or move it out of the layer", 1
	case !d.parses || d.header.Package == pkg:
		return "", "", 0
	case d.header.Package == "":
		return "it has no package clause", fmt.Sprintf("start it with %q", "package "+pkg), 1
	default:
		return "its package is " + d.header.Package, fmt.Sprintf("write %q", "package "+pkg), d.header.Line
	}
}

// unit returns nil for a directory that has no document of the package, or one
// that must not be evaluated.
func (t *tree) unit(dir, pkg, layer string, found *topology.Diagnostics) *unit {
	inPackage := func(d *document) bool {
		reason, _, _ := d.whySkipped(pkg)
		return reason == ""
	}
	if !slices.ContainsFunc(t.list(dir).documents, inPackage) {
		return nil
	}
	inputs := map[string]*document{t.module.name: t.module}
	t.gather(dir, inPackage, inputs, found)
	if t.refuseExterns(inputs, found) {
		return nil
	}

	u := &unit{dir: dir, layer: layer, prefix: t.prefix, files: schema.Files{}}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %q\n", dir, layer, t.prefix)
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		u.files[name] = inputs[name].content
		fmt.Fprintf(digest, "%q %x\n", name, inputs[name].sum)
	}
	digest.Sum(u.key[:0])
	return u
}

func (t *tree) refuseExterns(inputs map[string]*document, found *topology.Diagnostics) (refused bool) {
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if line, has := inputs[name].header.Attributes["extern"]; has {
			found.Errorf(t.lineOf(name, line), "@extern and @embed are not allowed: a document cannot read other files").
				Fix(`convert the data with "cue import", and commit that`)
			refused = true
		}
	}
	return refused
}

// gather adds the documents of a directory and its ancestors, and all that they import.
func (t *tree) gather(dir string, wanted func(*document) bool, inputs map[string]*document, found *topology.Diagnostics) {
	if dir != "." {
		t.gather(path.Dir(dir), wanted, inputs, found)
	}
	for _, d := range t.list(dir).documents {
		if inputs[d.name] != nil || !wanted(d) {
			continue
		}
		inputs[d.name] = d
		for _, imported := range d.header.Imports {
			for _, place := range t.placesOf(imported) {
				*found = append(*found, t.list(place).found...)
				t.gather(place, func(*document) bool { return true }, inputs, found)
			}
		}
	}
}

// placesOf returns the directories in which CUE looks for an import.
func (t *tree) placesOf(imported string) []string {
	places := []string{path.Join("cue.mod/pkg", imported), path.Join("cue.mod/gen", imported), path.Join("cue.mod/usr", imported)}
	if inside, own := strings.CutPrefix(imported+"/", t.modulePath+"/"); own {
		places = append(places, path.Clean(inside))
	}
	return slices.DeleteFunc(places, func(place string) bool {
		_, err := fs.Stat(t.files, place)
		return errors.Is(err, fs.ErrNotExist) || !fs.ValidPath(place)
	})
}
