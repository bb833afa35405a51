package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/convert/clusterf"
	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/convert/ipvsadm"
	"github.com/vipsmith/vipsmith/internal/convert/keepalived"
	"github.com/vipsmith/vipsmith/internal/convert/openyurt"
)

type importFlags struct {
	out               string
	allowLoss, strict bool

	gateways   []string
	root       string
	keepalived keepalived.Options
}

var importKinds = []string{"ipvsadm", "keepalived", "clusterf", "openyurt"}

func newImportCommand() *cobra.Command {
	var f importFlags
	command := &cobra.Command{
		Use:   "import KIND FILE...",
		Short: "Convert another tool's configuration into a layer",
		Long: `Convert another tool's configuration into one CUE document, and print it.

  ipvsadm      the output of "ipvsadm -Sn", or a file for "ipvsadm -R"
  keepalived   one keepalived.conf for each host of a site
  clusterf     directories of services and routes; later ones override earlier ones
  openyurt     NodePools, Services and PoolServices, from "kubectl get -o yaml"

A FILE of - is standard input. What is not converted is reported by line: as
"ignored" if it has no bearing on traffic, and otherwise as "unsupported",
which fails the import unless --allow-loss is given.`,
		Example: `  ipvsadm -Sn | vipsmith import ipvsadm - --out layers/20-imported
  vipsmith import keepalived lb1.conf lb2.conf --gateway lb1=192.0.2.2 --gateway lb2=192.0.2.3`,
		ValidArgs: importKinds,
		RunE: func(command *cobra.Command, args []string) error {
			if err := f.check(command.Flags(), args); err != nil {
				return err
			}
			return f.run(command.Context(), args[0], args[1:])
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.out, "out", "", "write a layer into the new directory `DIR`, and print nothing but its files")
	flags.BoolVar(&f.allowLoss, "allow-loss", false, "write the layer even if something is unsupported")
	flags.BoolVar(&f.strict, "strict", false, "fail if anything is unsupported, whatever --allow-loss says")
	flags.StringArrayVar(&f.gateways, "gateway", nil, "keepalived: a host as `NAME=ADDRESS`; repeat it for each file, or for each host that shares one file")
	flags.StringVar(&f.keepalived.Cluster, "cluster", "site", "keepalived: the `NAME` of the cluster and its pool; if given, it also starts the names that hold no address")
	flags.StringVar(&f.keepalived.PasswordDir, "password-dir", agent.DefaultPasswordDir, "keepalived: the `DIR` in which gateways will keep VRRP passwords")
	flags.StringVar(&f.root, "root", "", "keepalived: the `DIR` that stands for / in includes")
	return command
}

func (f *importFlags) check(flags *pflag.FlagSet, args []string) error {
	if len(args) < 2 || !slices.Contains(importKinds, args[0]) {
		return usageErrorf("give a kind (ipvsadm, keepalived, clusterf or openyurt) and then its files, or - for standard input")
	}
	kind, names := args[0], args[1:]
	for _, name := range []string{"gateway", "cluster", "password-dir", "root"} {
		if flags.Changed(name) && kind != "keepalived" {
			return usageErrorf("--%s is only for keepalived", name)
		}
	}
	switch stdin := slices.Index(names, "-"); {
	case stdin >= 0 && kind == "clusterf":
		return usageErrorf("a clusterf tree is a directory, so it cannot come from standard input")
	case stdin >= 0 && slices.Contains(names[stdin+1:], "-"):
		return usageErrorf("standard input can be read only once")
	case kind == "keepalived":
		f.keepalived.Qualify = flags.Changed("cluster")
		return f.checkKeepalived(len(names))
	}
	return nil
}

func (f *importFlags) checkKeepalived(files int) error {
	options := &f.keepalived
	switch {
	case files > 1 && len(f.gateways) > 0 && len(f.gateways) != files:
		return usageErrorf("%d files need %d --gateway flags, in the same order", files, files)
	case options.Cluster != draft.Name(options.Cluster):
		return usageErrorf("--cluster %q is not a valid name: use %q", options.Cluster, draft.Name(options.Cluster))
	case len(validation.IsValidLabelValue(options.Cluster)) > 0:
		return usageErrorf("--cluster %q does not fit in a selector: use at most 63 characters, and end with a letter or digit", options.Cluster)
	case !path.IsAbs(options.PasswordDir):
		return usageErrorf("--password-dir is a directory on the gateways: start it with /")
	}
	names := draft.Names{}
	for _, text := range f.gateways {
		gateway, err := keepalived.ParseGateway(text)
		if err != nil {
			return usageErrorf("--gateway: %v", err)
		}
		if names.Take(gateway.Name) != gateway.Name {
			return usageErrorf("--gateway %s is given twice", gateway.Name)
		}
		options.Gateways = append(options.Gateways, gateway)
	}
	options.Include = keepalived.FromDisk(f.root)
	return nil
}

func (f *importFlags) run(ctx context.Context, kind string, names []string) error {
	var report draft.Report
	document, err := f.convert(kind, names, &report)
	if err != nil {
		return err
	}
	if !report.HasErrors() {
		draft.Verify(document, &report)
	}
	if !report.HasErrors() && document.Field("services") == nil && document.Field("pools") == nil && document.Field("routes") == nil {
		report.Errorf(document.Position, "there is nothing to import").Fix("check that this is %s input, and that it is whole", kind)
	}
	if !report.HasErrors() {
		if err := checkBesideLayers(ctx, f.out, document, &report); err != nil {
			return err
		}
	}
	if report.HasErrors() {
		return &compile.InvalidError{Diagnostics: report.Sorted()}
	}
	refused := (f.strict || !f.allowLoss) && report.RefuseLosses()
	fmt.Fprint(os.Stderr, report.Sorted())
	if refused {
		return errors.New("nothing is imported, since the layer would lack what is unsupported: to do without that, give --allow-loss, and not --strict")
	}
	if f.out != "" {
		written, err := draft.WriteLayer(f.out, kind, document)
		for _, name := range written {
			fmt.Println("wrote", name)
		}
		return err
	}
	text, err := draft.Format(document)
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}

func (f *importFlags) convert(kind string, names []string, report *draft.Report) (*draft.Node, error) {
	if kind == "clusterf" {
		trees := slicesx.Map(names, func(name string) *clusterf.Tree { return clusterf.Read(os.DirFS(name), filepath.ToSlash(name), false) })
		return clusterf.Import(trees, report), nil
	}
	files := make([]draft.File, len(names))
	for i, name := range names {
		var err error
		if files[i], err = readForeignFile(name); err != nil {
			return nil, err
		}
	}
	switch kind {
	case "ipvsadm":
		return ipvsadm.Import(files, report), nil
	case "keepalived":
		return keepalived.Import(files, f.keepalived, report), nil
	default:
		return openyurt.Import(files, report), nil
	}
}

func readForeignFile(name string) (draft.File, error) {
	if name == "-" {
		return draft.ReadFile("stdin", os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return draft.File{}, err
	}
	defer file.Close()
	return draft.ReadFile(name, file)
}
