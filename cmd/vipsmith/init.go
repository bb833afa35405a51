package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/system/atomicfile"
	"github.com/vipsmith/vipsmith/schema"
)

//go:embed starter.cue.txt
var starter []byte

func newInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Start a topology repository, or refresh its schema",
		Long: `Start a topology repository in DIR, by default the current directory.
In an existing one, refresh vipsmith.cue and leave the documents alone.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return initRepository(append(args, ".")[0])
		},
	}
}

func initRepository(dir string) error {
	schemaPath := filepath.Join(dir, schema.FileName)
	old, err := os.ReadFile(schemaPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if version := schema.FormatOf(old); version > schema.FormatVersion {
		return fmt.Errorf("%s has format version %d, and this vipsmith writes %d: upgrade vipsmith", schemaPath, version, schema.FormatVersion)
	}
	if old == nil && !exists(filepath.Join(dir, "layers")) {
		if err := create(filepath.Join(dir, "layers", "10-base", "topology.cue"), starter); err != nil {
			return err
		}
	}
	if module := filepath.Join(dir, filepath.FromSlash(schema.ModuleFile)); !exists(module) {
		if err := create(module, schema.Module()); err != nil {
			return err
		}
	}
	// A checkout with Windows line ends is as good as ours.
	if bytes.Equal(bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n")), schema.File()) {
		fmt.Println(schemaPath, "is up to date")
		return nil
	}
	return create(schemaPath, schema.File())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func create(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := atomicfile.Write(path, content, 0o644); err != nil {
		return err
	}
	fmt.Println("wrote", path)
	return nil
}
