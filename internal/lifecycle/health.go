package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/talosve/talosve/components/spec"
	"github.com/talosve/talosve/internal/plan"
	"github.com/talosve/talosve/internal/wait"
)

// awaitCluster ends an update: every node is healthy, which for a control plane
// includes its vote in etcd, and the API answers at the endpoint.
func (r *Run) awaitCluster(ctx context.Context) error {
	var silent, rest []plan.Member
	for _, m := range r.target.Members() {
		switch sight := r.sight(m.Name); {
		case r.target.Parked(sight):
		case sight.Configured() || r.joined.has(m.Name) || r.started.has(m.Name):
			rest = append(rest, m)
		default:
			silent = append(silent, m)
		}
	}
	// Nothing was done for these, so there is little to wait for.
	if err := r.awaitHealthy(ctx, silent, r.needsReady.Load(), r.settings.Timeouts.Settle); err != nil {
		return fmt.Errorf("%w. All else is done: bring it back, rebuild it with `deploy replace`, or remove it from the values", err)
	}
	ready := r.needsReady.Load() || r.target.Cluster.CNI != spec.NoCNI
	if err := r.awaitHealthy(ctx, rest, ready, r.settings.Timeouts.Ready); err != nil {
		return err
	}
	if err := r.checkPassedOver(slices.Concat(silent, rest)); err != nil {
		return err
	}
	if r.target.EndpointParked(r.view()) {
		return nil
	}
	return r.awaitEndpoint(ctx, r.target.FinalAccess(r.view()).Endpoint)
}

// checkPassedOver keeps a run from claiming success for a node that came back
// too late to be changed.
func (r *Run) checkPassedOver(members []plan.Member) error {
	w := r.view()
	for _, m := range members {
		if !r.passedOver.has(m.Name) {
			continue
		}
		work, err := r.target.Work(w, m)
		if err != nil {
			return err
		}
		if work.Rolls() {
			return fmt.Errorf("%s did not answer when its turn came, and is not up to date. It answers now: run `deploy up` again", m.Name)
		}
	}
	return nil
}

// awaitHealthy waits for many nodes with one request a round. Only a node that
// Kubernetes is content with is asked itself, and the first, for its reason.
func (r *Run) awaitHealthy(ctx context.Context, members []plan.Member, needsReady bool, timeout time.Duration) error {
	if len(members) == 0 {
		return nil
	}
	pending := slices.Clone(members)
	return wait.Until(ctx, timeout, "the nodes to be healthy", func(ctx context.Context) error {
		cluster := &plan.World{Nodes: r.kubeNodes(ctx), NeedsReady: needsReady}
		due := slices.DeleteFunc(names(pending), func(name string) bool {
			return name != pending[0].Name && cluster.KubeTrouble(name) != nil
		})
		w := r.lookAtMachines(ctx, due...)
		w.Nodes, w.NeedsReady = cluster.Nodes, needsReady

		pending = slices.DeleteFunc(pending, func(m plan.Member) bool {
			healthy := slices.Contains(due, m.Name) && w.Trouble(m.Name, m.Role()) == nil
			if healthy && (r.joined.has(m.Name) || r.started.has(m.Name) || r.plan.Work(m.Name).Upgrade != "") {
				r.emit(Done, m.Name, "healthy")
			}
			return healthy
		})
		if len(pending) == 0 {
			return nil
		}
		err := fmt.Errorf("%s: %w", pending[0].Name, w.Trouble(pending[0].Name, pending[0].Role()))
		if len(pending) > 1 {
			err = fmt.Errorf("%w (and %d more)", err, len(pending)-1)
		}
		return err
	})
}

// awaitAPI returns the first look in which Kubernetes answered.
func (r *Run) awaitAPI(ctx context.Context) (w *plan.World, err error) {
	err = r.persistKube(ctx, "the Kubernetes API", func(ctx context.Context) error {
		if w = r.lookAtControlPlanes(ctx); w.Nodes == nil {
			return errors.New("no API server answers")
		}
		return nil
	})
	return w, err
}
