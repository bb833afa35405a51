package firewall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/kernel"
)

// A netlink attribute, such as a list of elements, holds at most 64 KiB.
const elementsPerMessage = 1000

// Apply makes the table hold the rules, in one transaction, and returns what it
// changed. It writes nothing when nothing differs. With empty rules it deletes
// the table, and succeeds on a kernel without nftables.
//
// A masqueraded connection outlives its pair and a rebuild, but not the last pair.
func (t Table) Apply(ctx context.Context, rules Rules) (Change, error) {
	return t.reconcile(ctx, &rules, true)
}

// Diff returns what Apply would change.
func (t Table) Diff(ctx context.Context, rules Rules) (Change, error) {
	return t.reconcile(ctx, &rules, false)
}

// HasOthersNAT reports whether some other table translates addresses.
func (t Table) HasOthersNAT(ctx context.Context) (found bool, err error) {
	err = withConnection(ctx, t.NamespacePath, func(conn *nftables.Conn) error {
		chains, err := conn.ListChains()
		found = slices.ContainsFunc(chains, func(c *nftables.Chain) bool { return c.Type == nftables.ChainTypeNAT && c.Table.Name != tableName })
		return err
	})
	return found, err
}

func (t Table) reconcile(ctx context.Context, rules *Rules, write bool) (Change, error) {
	wanted, err := entriesOf(rules)
	if err != nil {
		return Change{}, fmt.Errorf("nftables table %s: %w", tableName, err)
	}
	var change Change
	err = withConnection(ctx, t.NamespacePath, func(conn *nftables.Conn) error {
		l := newLayout(rules)
		state, err := l.read(conn)
		if err != nil {
			return err
		}
		added, removed := wanted.without(state.entries), state.entries.without(wanted)
		change = Change{Action: actionFor(state, !rules.IsEmpty(), len(added)+len(removed) > 0), Added: len(added), Removed: len(removed)}
		if !write {
			return nil
		}
		return l.write(conn, change.Action, added, removed)
	})
	if err == nil || (rules.IsEmpty() && change.Action == "" && lacksNftables(err)) {
		return change, nil
	}
	return Change{}, fmt.Errorf("nftables table %s: %w", tableName, explain(err))
}

func actionFor(state observed, needed, differs bool) Action {
	switch {
	case !needed && state.exists:
		return Delete
	case needed && !state.exists:
		return Create
	case needed && !state.intact:
		return Rebuild
	case differs:
		return Update
	default:
		return ""
	}
}

func (l layout) write(conn *nftables.Conn, action Action, added, removed entries) error {
	if action == Delete || action == Rebuild {
		conn.DelTable(l.table)
	}
	if action == Delete {
		return conn.Flush()
	}
	var errs []error
	if action == Create || action == Rebuild {
		errs = append(errs, l.create(conn))
	}
	for _, set := range l.sets {
		for elements := range slices.Chunk(added.elementsOf(set), elementsPerMessage) {
			errs = append(errs, conn.SetAddElements(set, elements))
		}
		for elements := range slices.Chunk(removed.elementsOf(set), elementsPerMessage) {
			errs = append(errs, conn.SetDeleteElements(set, elements))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return conn.Flush()
}

func (l layout) create(conn *nftables.Conn) error {
	conn.CreateTable(l.table)
	for _, set := range l.sets {
		if err := conn.AddSet(set, nil); err != nil {
			return err
		}
	}
	for _, c := range l.chains {
		conn.AddChain(c.Chain)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: l.table, Chain: c.Chain, Exprs: rule})
		}
	}
	return nil
}

// lacksNftables knows the answers of a kernel without netfilter's netlink
// protocol, and of one that has it but not its nftables subsystem.
func lacksNftables(err error) bool {
	return errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL)
}

func explain(err error) error {
	switch {
	case errors.Is(err, unix.EPERM):
		return kernel.ErrNoPrivilege
	case lacksNftables(err), errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.ENOENT):
		return fmt.Errorf(`a balanced service needs nftables: run "modprobe -a nf_tables nft_reject_inet nft_ct nft_chain_nat nft_masq" on the host: %w`, err)
	default:
		return err
	}
}
