package machineconfig

import (
	"cmp"
	"slices"
	"strings"

	"github.com/talosve/talosve/components/spec"
)

const (
	regionLabel = "topology.kubernetes.io/region"
	zoneLabel   = "topology.kubernetes.io/zone"
)

// kubeletLabels are the reserved labels that NodeRestriction leaves to a kubelet.
var kubeletLabels = []string{
	regionLabel, zoneLabel,
	"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
	"beta.kubernetes.io/os", "beta.kubernetes.io/arch", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
}

// APIManaged returns the labels and taints that the node cannot keep up to date
// itself, and that have to be set through Kubernetes. A control plane edits its
// Node as an administrator; a worker has only its kubelet's rights.
func APIManaged(role spec.Role, node *spec.Node) (labels map[string]string, taints []spec.Taint) {
	for key, value := range node.Labels {
		if role != spec.ControlPlane && !kubeletMaySet(key) {
			if labels == nil {
				labels = map[string]string{}
			}
			labels[key] = value
		}
	}
	for _, taint := range node.Taints {
		// Talos holds one taint for each key.
		sameKey := func(other spec.Taint) bool { return other.Key == taint.Key && other != taint }
		if role != spec.ControlPlane || slices.ContainsFunc(node.Taints, sameKey) {
			taints = append(taints, taint)
		}
	}
	slices.SortFunc(taints, func(a, b spec.Taint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
	})
	return labels, taints
}

func kubeletMaySet(label string) bool {
	prefix, _, found := strings.Cut(label, "/")
	under := func(domain string) bool { return found && strings.HasSuffix("."+prefix, "."+domain) }
	if !under("kubernetes.io") && !under("k8s.io") {
		return true
	}
	return under("kubelet.kubernetes.io") || under("node.kubernetes.io") || slices.Contains(kubeletLabels, label)
}

func (r *renderer) addLabels(cfg *config) {
	labels := &cfg.machine.MachineNodeLabels
	if r.Node.Existing == nil && r.Cluster.Proxmox.Name != "" {
		put(labels, regionLabel, r.Cluster.Proxmox.Name)
	}
	if r.Node.Existing == nil && r.Zone != "" {
		put(labels, zoneLabel, r.Zone)
	}
	viaAPI, _ := APIManaged(r.Group.Role, r.Node)
	for key, value := range r.Node.Labels {
		if _, skip := viaAPI[key]; !skip {
			put(labels, key, value)
		}
	}
}

func (r *renderer) addTaints(cfg *config) {
	_, viaAPI := APIManaged(r.Group.Role, r.Node)
	for _, taint := range r.Node.Taints {
		if !slices.Contains(viaAPI, taint) {
			put(&cfg.machine.MachineNodeTaints, taint.Key, strings.TrimPrefix(taint.Value+":"+taint.Effect, ":"))
		}
	}
	if len(viaAPI) == 0 {
		return
	}
	// A kubelet may bring taints when it first registers, which keeps pods off
	// until they are set through Kubernetes. It ignores the list from then on.
	var initial []any
	for _, taint := range viaAPI {
		entry := map[string]any{"key": taint.Key, "effect": taint.Effect}
		if taint.Value != "" {
			entry["value"] = taint.Value
		}
		initial = append(initial, entry)
	}
	cfg.machine.MachineKubelet.KubeletExtraConfig.Object = map[string]any{"registerWithTaints": initial}
}

func put[M ~map[string]V, V any](m *M, key string, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}
