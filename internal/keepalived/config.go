// Package keepalived writes a host plan as a keepalived configuration.
package keepalived

import "github.com/vipsmith/vipsmith/render"

func Config(plan *render.HostPlan) ([]byte, []string) { return nil, nil }
