package lifecycle

import (
	"context"
	"fmt"

	"github.com/talosve/talosve/components/spec"
	"github.com/talosve/talosve/internal/plan"
	"github.com/talosve/talosve/internal/wait"
)

// moveEndpoint takes the API to a new address with both in service meanwhile.
// No node is pointed at the new one before it has been seen to answer, and the
// old one goes only when no node points at it.
func (r *Run) moveEndpoint(ctx context.Context) error {
	final := r.target.FinalAccess(r.view())
	var moving, behind bool
	for m, carried := range r.carriedBy {
		moving = moving || carried.Access.Endpoint != final.Endpoint
		behind = behind || !plan.Reaches(m.Role(), carried.Access, final)
	}
	if !behind {
		return nil
	}

	if moving {
		r.emit(Working, "endpoint", "serving %s beside the old address", final.Endpoint)
		err := r.recarry(ctx, spec.ControlPlane, "serves both endpoints", func(c *plan.Carried) {
			c.Access = plan.Bridging(c.Access, final)
		})
		if err != nil {
			return err
		}
		if err := r.awaitEndpoint(ctx, final.Endpoint); err != nil {
			return fmt.Errorf("%w. Every node still uses the old endpoint: make the new one lead to the control planes, or put the old value back", err)
		}
		for _, role := range []spec.Role{spec.ControlPlane, spec.Worker} {
			err := r.recarry(ctx, role, "uses "+final.Endpoint, func(c *plan.Carried) {
				c.Access.Endpoint, c.Access.Issuer = final.Endpoint, final.Issuer
			})
			if err != nil {
				return err
			}
		}
	}
	if err := r.recarry(ctx, spec.ControlPlane, "serves "+final.Endpoint, func(c *plan.Carried) { c.Access = final }); err != nil {
		return err
	}
	r.emit(Done, "endpoint", "%s", final.Endpoint)
	return nil
}

func (r *Run) awaitEndpoint(ctx context.Context, endpoint string) error {
	return wait.Until(ctx, r.settings.Timeouts.Ready, "the Kubernetes API at "+endpoint, func(ctx context.Context) error {
		return r.briefly(ctx, func(ctx context.Context) error { return r.kube.Ping(ctx, endpoint) })
	})
}
