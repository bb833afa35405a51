package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/topology"
)

// Apply runs the operations in order, many to a system call. One that fails
// does not stop the others: see Failures. Deleting what is already gone
// succeeds. Once ctx ends, the operations not yet sent fail with its error.
func (v *IPVS) Apply(ctx context.Context, operations []reconcile.Operation) error {
	preloadSchedulers(ctx, operations)
	outcomes := make([]error, len(operations))
	done := 0
	err := v.lock.do(ctx, func() error {
		for b := range v.encodeAhead(ctx, operations) {
			v.send(b, operations[done:], outcomes[done:])
			done += len(b.refusals)
		}
		return ctx.Err()
	})
	for i := done; i < len(operations); i++ {
		outcomes[i] = fmt.Errorf("not attempted: %w", err)
	}
	return collectFailures(operations, outcomes)
}

// A batch is some operations, ready to be sent.
type batch struct {
	requests []*nl.NetlinkRequest
	// origins holds the index of each request's operation, and refusals why an operation has none.
	origins  []int
	refusals []error
}

// encodeAhead prepares each batch while the kernel works on the one before. The caller must take all.
func (v *IPVS) encodeAhead(ctx context.Context, operations []reconcile.Operation) <-chan batch {
	batches := make(chan batch, 1)
	encode := func() {
		defer close(batches)
		for some := range slices.Chunk(operations, v.socket.batchSize) {
			b := batch{make([]*nl.NetlinkRequest, 0, len(some)), make([]int, 0, len(some)), make([]error, len(some))}
			for i := range some {
				var request *nl.NetlinkRequest
				if request, b.refusals[i] = encodeOperation(v.family, some[i]); b.refusals[i] == nil {
					b.requests, b.origins = append(b.requests, request), append(b.origins, i)
				}
			}
			if ctx.Err() != nil {
				return
			}
			batches <- b
		}
	}
	if len(operations) > v.socket.batchSize {
		go encode()
	} else {
		encode()
	}
	return batches
}

func (v *IPVS) send(b batch, operations []reconcile.Operation, outcomes []error) {
	copy(outcomes, b.refusals)
	if len(b.requests) == 0 {
		return
	}
	syncs := sync.OnceValue(func() bool {
		daemons, err := v.readSyncDaemons()
		return err == nil && len(daemons) > 0
	})
	for i, err := range v.socket.write(b.requests...) {
		if origin := b.origins[i]; err != nil && !alreadyGone(operations[origin], err) {
			outcomes[origin] = explainRefusal(operations[origin], err, syncs)
		}
	}
}

func alreadyGone(operation reconcile.Operation, err error) bool {
	deletes := operation.Kind == reconcile.DeleteService || operation.Kind == reconcile.DeleteDestination
	return deletes && (errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT))
}

// refusal replaces the words of an errno, which mislead: IPVS says "no such
// process" of a missing service.
type refusal struct {
	words string
	cause error
}

func (r refusal) Error() string { return r.words }

func (r refusal) Unwrap() error { return r.cause }

func explainRefusal(operation reconcile.Operation, err error, syncs func() bool) error {
	onDestination := operation.Destination.Address.IsValid()
	crossFamily := onDestination && topology.FamilyOf(operation.Destination.Address.Addr()) != operation.Frontend.Family
	switch {
	case errors.Is(err, unix.EPERM):
		return ErrNoPrivilege
	case errors.Is(err, unix.EAFNOSUPPORT):
		return refusal{"this kernel's IPVS has no IPv6: boot one built with CONFIG_IP_VS_IPV6, and without ipv6.disable", err}
	case errors.Is(err, unix.EEXIST):
		return refusal{"it already exists: check that no other program manages this service", err}
	case errors.Is(err, unix.ESRCH):
		return refusal{"the service does not exist: adding it failed, or another program deleted it", err}
	case errors.Is(err, unix.ENOENT) && onDestination:
		return refusal{"the destination does not exist: check that no other program manages this service", err}
	case errors.Is(err, unix.ENOENT):
		return refusal{missingModule(operation), err}
	case errors.Is(err, unix.EINVAL) && crossFamily && syncs():
		return ErrCrossFamilySync
	case errors.Is(err, unix.EINVAL) && onDestination:
		return refusal{invalidDestination(operation), err}
	default:
		return err
	}
}

func missingModule(operation reconcile.Operation) string {
	scheduler, engine := operation.Scheduling.Scheduler, operation.Scheduling.Engine
	if engine != "" {
		return fmt.Sprintf(`this kernel lacks the scheduler %q or the engine %q: run "modprobe -a ip_vs_%[1]s ip_vs_pe_%[2]s" on the host`, scheduler, engine)
	}
	return fmt.Sprintf(`this kernel lacks the scheduler %q: run "modprobe ip_vs_%[1]s" on the host, or choose another`, scheduler)
}

func invalidDestination(operation reconcile.Operation) string {
	if address := operation.Destination.Address.Addr(); !address.IsGlobalUnicast() && !address.IsLoopback() {
		return "IPVS takes no multicast, broadcast or link-local destination: give the backend's own address"
	}
	return `IPVS takes this for no unicast address: either it is a subnet's broadcast address, or lo is down ("ip link set lo up")`
}
