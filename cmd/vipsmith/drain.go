package main

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/host/serving"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

func newDrainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drain {SERVICE/BACKEND | --address IP}",
		Short: "Give a backend no new connections on this host",
		Long: `Give a backend no new connections on this host, across restarts, until the drain
expires or "vipsmith undrain". Its open connections go on. Drain it on every
gateway that could become the master, or set weight: 0 in git.`,
		Example: `  vipsmith drain web/a --wait
  vipsmith drain --address 10.1.0.11 --for 30m --reason "kernel upgrade"`,
	}
	request, target := model.Request{Command: model.DrainCommand}, targetFlags(command)
	orderFlags(command, &request)
	wait := command.Flags().Bool("wait", false, "show the connections left, until there are none")
	return newRemote(command, 0, func(ctx context.Context, r *remote, args []string) (err error) {
		if request.Target, err = target(args); err != nil {
			return err
		}
		if err := r.tell(ctx, request); err != nil || !*wait {
			return err
		}
		return waitUntilDrained(ctx, r, request.Target)
	})
}

func waitUntilDrained(ctx context.Context, r *remote, target model.Drain) error {
	var packets uint64
	for shown, lastTraffic := -1, time.Now(); ; {
		reply, err := r.ask(ctx, model.Request{Command: model.ConnectionsCommand, Target: target})
		if err != nil {
			return err
		}
		if reply.Load.Packets != packets {
			packets, lastTraffic = reply.Load.Packets, time.Now()
		}
		left := int(reply.Load.Open)
		if left == 0 && time.Since(lastTraffic) < serving.QuietPeriod {
			left = int(reply.Load.Closing)
		}
		if shown < 0 && reply.Load.Timeout > 0 {
			fmt.Printf("a connection whose client has gone counts for up to %s\n", reply.Load.Timeout)
		}
		if left != shown {
			shown = left
			fmt.Println(prose.Count(left, "connection"), "left")
		}
		if shown == 0 {
			return nil
		}
		if !pause(ctx, 500*time.Millisecond) {
			return fmt.Errorf("%w, with %s left; the drain goes on", context.Cause(ctx), prose.Count(shown, "connection"))
		}
	}
}

func newUndrainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "undrain {SERVICE/BACKEND | --address IP}",
		Short: "End a drain",
	}
	target := targetFlags(command)
	return newRemote(command, defaultTimeout, func(ctx context.Context, r *remote, args []string) error {
		drain, err := target(args)
		if err != nil {
			return err
		}
		return r.tell(ctx, model.Request{Command: model.UndrainCommand, Target: drain})
	})
}

func targetFlags(command *cobra.Command) func(args []string) (model.Drain, error) {
	command.Args = cobra.MaximumNArgs(1)
	address := command.Flags().String("address", "", "every backend at this `IP`, in every service")
	return func(args []string) (model.Drain, error) {
		if len(args) == 0 && *address != "" {
			ip, err := netip.ParseAddr(*address)
			if err != nil {
				return model.Drain{}, usageErrorf("--address %q is not an IP address: give one with no port", *address)
			}
			return model.Drain{Address: ip.Unmap()}, nil
		}
		service, backend, _ := strings.Cut(append(args, "")[0], "/")
		if service == "" || backend == "" || command.Flags().Changed("address") {
			return model.Drain{}, usageErrorf("give either SERVICE/BACKEND or --address IP")
		}
		return model.Drain{Service: service, Backend: backend}, nil
	}
}
