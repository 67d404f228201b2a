package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/talosve/talosve/components/spec"
	"github.com/talosve/talosve/internal/machineconfig"
	"github.com/talosve/talosve/internal/plan"
)

// upgradeKubernetes takes each component across the whole cluster before the
// next, so that none is ever newer than an API server.
func (r *Run) upgradeKubernetes(ctx context.Context) error {
	want := r.target.Cluster.KubernetesVersion
	behind := false
	for m, carried := range r.carriedBy {
		behind = behind || slices.ContainsFunc(plan.Components(m.Role(), carried.Kubernetes), func(v string) bool { return v != want })
	}
	revision, err := r.manifestsRevision(ctx)
	if err != nil || !behind && (revision == "" || revision == want) {
		return err
	}
	if behind && r.target.LosesControlPlane() {
		// Its API server would otherwise serve kubelets that are newer than itself.
		if err := r.removeNodes(ctx); err != nil {
			return err
		}
	}
	// Without an API server this is a way back from a broken one, and goes on.
	if r.kubeNodes(ctx) != nil {
		if err := r.kube.ApplyManifests(ctx, nil, plan.UpgradeUnderWay); err != nil {
			return err
		}
	}

	type component struct {
		name    string
		role    spec.Role
		version func(*machineconfig.Kubernetes) *string
	}
	kubelet := func(k *machineconfig.Kubernetes) *string { return &k.Kubelet }
	order := []component{
		{"kube-apiserver", spec.ControlPlane, func(k *machineconfig.Kubernetes) *string { return &k.APIServer }},
		{"kube-controller-manager", spec.ControlPlane, func(k *machineconfig.Kubernetes) *string { return &k.ControllerManager }},
		{"kube-scheduler", spec.ControlPlane, func(k *machineconfig.Kubernetes) *string { return &k.Scheduler }},
		{"kube-proxy", spec.ControlPlane, func(k *machineconfig.Kubernetes) *string { return &k.Proxy }},
		{"kubelet", spec.ControlPlane, kubelet},
		{"kubelet", spec.Worker, kubelet},
	}
	if r.takingBack(want) {
		slices.Reverse(order)
	}
	for _, c := range order {
		r.emit(Working, "kubernetes", "%s to %s", c.name, want)
		what, change := c.name+" "+want, func(carried *plan.Carried) { *c.version(&carried.Kubernetes) = want }
		if c.role == spec.Worker {
			err = r.recarryWorkers(ctx, what, change)
		} else {
			err = r.recarry(ctx, plan.HolderLast(r.target.ControlPlanes(), r.vipHolder(ctx)), 1, what, change)
		}
		if err != nil {
			return err
		}
	}
	if err := r.applyManifests(ctx, want); err != nil {
		return err
	}
	r.emit(Done, "kubernetes", "at %s", want)
	return nil
}

// manifestsRevision asks again after a restore, which brings back the snapshot's.
func (r *Run) manifestsRevision(ctx context.Context) (revision string, err error) {
	if r.restore == nil {
		return r.surveyed.ManifestsRevision, nil
	}
	err = r.persistKube(ctx, "the Kubernetes API", func(ctx context.Context) (err error) {
		revision, err = r.kube.ManifestsRevision(ctx)
		return err
	})
	return revision, err
}

// takingBack reports whether the API servers are ahead of the wanted version.
func (r *Run) takingBack(want string) bool {
	for m, carried := range r.carriedBy {
		if m.Role() == spec.ControlPlane && plan.Newer(carried.Kubernetes.APIServer, want) {
			return true
		}
	}
	return false
}

// applyManifests updates kube-proxy, CoreDNS and the CNI, which Talos itself
// only ever creates.
func (r *Run) applyManifests(ctx context.Context, revision string) error {
	r.emit(Working, "kubernetes", "applying the bootstrap manifests")
	return r.persistKube(ctx, "the bootstrap manifests", func(ctx context.Context) error {
		for _, m := range r.target.ControlPlanes() {
			if !r.observe(ctx, m.Name).Configured() {
				continue
			}
			objects, err := r.node(m.Name).Manifests(ctx)
			if err != nil {
				return err
			}
			return r.kube.ApplyManifests(ctx, objects, revision)
		}
		return errors.New("no control plane answers")
	})
}
