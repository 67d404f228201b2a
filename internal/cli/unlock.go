package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) unlockCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "unlock",
		Short: "Release the lock of a run that was killed",
		Long: "Release the lock of a run that was killed, and forget the operations it left\n" +
			"open. The next up or destroy settles them against the live cluster.",
		Example: examples("deploy unlock --env dev"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withTarget(cmd.Context(), needState, func(t *target) error { return t.unlock(cmd.Context(), force) })
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "release it although some process on this machine has the holder's id")
	return cmd
}

func (t *target) unlock(ctx context.Context, force bool) error {
	t.announce()
	locks, err := t.stack.Locks(ctx)
	if err != nil {
		return err
	}
	for _, lock := range locks {
		if lock.Running() && !force {
			return fmt.Errorf("the stack is locked by %s, which is still running: wait for it or stop it; "+
				"if that id now belongs to another program, add --force", lock)
		}
		if !lock.Local() {
			t.sayf("The stack is locked by %s. From here there is no telling whether that run is alive.", lock)
			if err := t.confirm(ctx, "Release the lock?"); err != nil {
				return err
			}
		}
	}
	if len(locks) > 0 {
		if err := t.stack.BreakLocks(ctx); err != nil {
			return err
		}
	}
	for _, lock := range locks {
		fmt.Fprintf(t.stdout, "Released the lock of %s.\n", lock)
	}

	pending, err := t.stack.ClearPending(ctx)
	switch {
	case err != nil:
		return err
	case pending > 0:
		fmt.Fprintf(t.stdout, "Cleared the pending operations (%d). The next up or destroy settles them.\n", pending)
	case len(locks) == 0:
		fmt.Fprintln(t.stdout, "The stack is not locked, and nothing is pending.")
	}
	return nil
}
