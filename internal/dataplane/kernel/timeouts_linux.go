package kernel

import (
	"context"
	"fmt"
	"io"

	"github.com/moby/ipvs"
	"github.com/sirupsen/logrus"
)

// Timeouts reads what "ipvsadm --set" changes.
func (v *IPVS) Timeouts(ctx context.Context) (timeouts Timeouts, err error) {
	// moby/ipvs runs modprobe once, and warns if it cannot. Open has found IPVS already.
	logrus.SetOutput(io.Discard)
	err = v.turn.during(ctx, func() error {
		handle, err := ipvs.New(v.namespacePath)
		if err != nil {
			return err
		}
		defer handle.Close()
		config, err := handle.GetConfig()
		if err == nil {
			timeouts = Timeouts{TCP: config.TimeoutTCP, TCPFin: config.TimeoutTCPFin, UDP: config.TimeoutUDP}
		}
		return err
	})
	if err != nil {
		return Timeouts{}, fmt.Errorf("read the IPVS timeouts: %w", err)
	}
	return timeouts, nil
}
