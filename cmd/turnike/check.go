package main

import (
	"fmt"

	"github.com/turnike/turnike/internal/engine"
)

type checkCmd struct {
	Paths []string `arg:"" name:"path" help:"Policy files, or folders of them."`
	directoryFlag
}

func (*checkCmd) Help() string {
	return `Example:
  turnike check policy.yaml --directory directory.yaml`
}

func (c *checkCmd) Run() error {
	r, err := loadRules(c.Paths, c.Directory)
	if err != nil {
		return err
	}
	if _, err := engine.New(engine.Config{Planners: r.planners()}); err != nil {
		return err
	}
	r.printWarnings()
	for _, p := range r.policies {
		var rows string
		if counts := rowCounts(p); counts != "" && r.hasFile(p) {
			rows = " (" + counts + ")"
		}
		fmt.Printf("%s: ok%s\n", p.Needs().Domain, rows)
	}
	return nil
}
