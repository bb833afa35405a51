package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

// checkBesideLayers compares an import with the layers that it is about to join, if it is known where it goes.
func checkBesideLayers(ctx context.Context, out string, document *draft.Node, report *draft.Report) error {
	root := repositoryOf(out)
	if root == "" {
		return nil
	}
	sources := sourceFlags{specs: []string{root}, limits: sandbox.DefaultLimits}
	return sources.with(ctx, func(w *workspace) error {
		documents, err := compile.ReadHost(w.snapshots, "")
		if err != nil {
			return err
		}
		merged, err := w.compiler.Merged(ctx, documents)
		if _, hasNoLayer := errors.AsType[*compile.InvalidError](err); hasNoLayer {
			return nil
		}
		if err == nil {
			draft.CheckBeside(merged.Root(), document, report)
		}
		return err
	})
}

// repositoryOf finds the directory whose layers hold --out or, without that, the
// file that the standard output goes to. It is empty if there is none.
func repositoryOf(out string) string {
	if out == "" {
		out = redirectedOutput()
	}
	dir, err := filepath.Abs(out)
	for ; out != "" && err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() && filepath.Base(dir) == "layers" {
			return filepath.Dir(dir)
		}
	}
	return ""
}

func redirectedOutput() (path string) {
	output, err := os.Stdout.Stat()
	if err != nil || !output.Mode().IsRegular() {
		return ""
	}
	_ = filepath.WalkDir("layers", func(name string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, output) {
			path = name
		}
		return nil
	})
	return path
}
