package main

import (
	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/model"
)

func newCleanupCommand() *cobra.Command {
	return newOrderCommand(&cobra.Command{
		Use:   model.CleanupCommand,
		Short: "Remove everything that vipsmith owns on this host",
		Long: `Remove the IPVS services, VIPs, nftables table and sync daemons that vipsmith
owns on this host, and nothing else, and forget the last good state. Sysctls
stay. This works with the agent stopped. One that is running goes on hold until
"vipsmith resume".`,
	})
}
