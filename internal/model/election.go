package model

import (
	"fmt"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Fitness says how well a gateway can serve a router's VIPs. One below Fit is also the priority that it advertises.
type Fitness uint8

// The degrees of fitness.
const (
	Unfit Fitness = iota + 1
	// FallbackOnly can send only to fallback backends.
	FallbackOnly
	Fit Fitness = topology.MinFitPriority
)

// An Election says how the host stands for some VIPs, and why.
type Election struct {
	// BasePriority is the plan's. It is zero for static VIPs.
	BasePriority uint8 `json:"basePriority,omitzero"`
	// Unfit says why the host cannot serve them well, if it cannot.
	Unfit string `json:"unfit,omitzero"`
	// Yielding says that it has asked a fit peer to take over.
	Yielding bool            `json:"yielding,omitzero"`
	Trackers []TrackerStatus `json:"trackers,omitempty"`
}

// TrackerStatus is one tracker's part in an election.
type TrackerStatus struct {
	Name   string `json:"name"`
	Target string `json:"target"`
	Weight int    `json:"weight"`
	// State is Up while it passes.
	State Health `json:"state"`
	// Part is what it adds to the priority now.
	Part      int      `json:"part"`
	LastError string   `json:"lastError,omitzero"`
	Key       CheckKey `json:"-"`
}

func (t TrackerStatus) String() string {
	text := fmt.Sprintf("tracker %s (%s) %s", t.Name, t.Target, [...]string{Unknown: "has not answered", Up: "passes", Down: "fails"}[t.State])
	if t.Part != 0 {
		text += fmt.Sprintf(", priority %+d", t.Part)
	}
	if t.State == Down && t.LastError != "" {
		text += ": " + t.LastError
	}
	return text
}

// A Holding is the host's role for some VIPs, once its addresses have followed.
type Holding struct {
	Name string
	// Role is empty while that is open, as during a restart.
	Role           Role
	VRID, Priority uint8
	VIPs           []render.Address
	topology.Attachments
}
