package main

import (
	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/model"
)

func newHandoverCommand() *cobra.Command {
	return newOrderCommand(&cobra.Command{
		Use:   model.HandoverCommand,
		Short: "Give this host's VIPs to the other gateways",
		Long: `Give every VRRP address to another gateway, and take none, across restarts,
until "vipsmith resume". If no peer takes over, keep them and fail.`,
	})
}
