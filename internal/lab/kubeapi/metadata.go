package kubeapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Metadata is what Talos keeps on its own Node.
type Metadata struct {
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
	// Admin is set on control planes. A worker has only its kubelet's rights.
	Admin bool
}

// ApplyMetadata does what Talos's node controller does: it sets these, unless
// someone else gave them another value, and drops what it set before.
// NodeRestriction refuses all of it or nothing.
func (c *Cluster) ApplyMetadata(name string, m Metadata) error {
	defer c.lock()()
	old, ok := get[*corev1.Node](c, nodes, "", name)
	if !ok {
		return apierrors.NewNotFound(nodes, name)
	}
	node := clone(old)
	if node.Annotations == nil {
		node.Annotations = map[string]string{}
	}
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	converge(node, "talos.dev/owned-labels", node.Labels, m.Labels)
	converge(node, "talos.dev/owned-annotations", node.Annotations, m.Annotations)
	convergeTaints(node, m.Taints)

	if !m.Admin {
		if !equality.Semantic.DeepEqual(old.Spec.Taints, node.Spec.Taints) {
			return apierrors.NewForbidden(nodes, name, fmt.Errorf("node %q is not allowed to modify taints", name))
		}
		if err := restrictLabels(name, old.Labels, node.Labels); err != nil {
			return err
		}
	}
	_, err := c.update(&request{kind: builtinKind(nodes), key: keyOf(node)}, old, node)
	return err
}

// converge moves have to want, for the keys that the named annotation lists as Talos's.
func converge[V comparable](node *corev1.Node, record string, have, want map[string]V) {
	var before, owned []string
	_ = json.Unmarshal([]byte(node.Annotations[record]), &before) // With no record it owns nothing.
	for _, key := range before {
		delete(have, key)
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, taken := have[key]; !taken || value == want[key] {
			have[key] = want[key]
			owned = append(owned, key)
		}
	}
	delete(node.Annotations, record)
	if list, err := json.Marshal(owned); err == nil && owned != nil {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, record, string(list))
	}
}

func convergeTaints(node *corev1.Node, wanted []corev1.Taint) {
	byKey := func(taints []corev1.Taint) map[string]corev1.Taint {
		index := map[string]corev1.Taint{}
		for _, taint := range taints {
			index[taint.Key] = taint
		}
		return index
	}
	before, after := byKey(node.Spec.Taints), byKey(node.Spec.Taints)
	converge(node, "talos.dev/owned-taints", after, byKey(wanted))
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return before[t.Key] != after[t.Key] })
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if before[key] != after[key] {
			node.Spec.Taints = append(node.Spec.Taints, after[key])
		}
	}
}

var kubeletLabels = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	corev1.LabelInstanceType, corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
	corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
}

// restrictLabels is the NodeRestriction admission plugin's rule for labels.
func restrictLabels(node string, before, after map[string]string) error {
	var forbidden []string
	for _, labels := range []map[string]string{before, after} {
		for label := range labels {
			was, had := before[label]
			is, has := after[label]
			if (had != has || was != is) && !kubeletMaySet(label) {
				forbidden = append(forbidden, label)
			}
		}
	}
	if forbidden == nil {
		return nil
	}
	slices.Sort(forbidden)
	return apierrors.NewForbidden(nodes, node, fmt.Errorf("is not allowed to modify labels: %s", strings.Join(slices.Compact(forbidden), ", ")))
}

func kubeletMaySet(label string) bool {
	prefix, _, prefixed := strings.Cut(label, "/")
	under := func(domain string) bool { return strings.HasSuffix("."+prefix, "."+domain) }
	if !prefixed || !under("kubernetes.io") && !under("k8s.io") {
		return true
	}
	return under("kubelet.kubernetes.io") || under("node.kubernetes.io") || slices.Contains(kubeletLabels, label)
}
