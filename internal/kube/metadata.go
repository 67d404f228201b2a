package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talosve/talosve/components/spec"
)

// These list, with commas between, the label keys and the taints (key:effect)
// that we set. Neither kind of name can hold a comma.
const (
	labelsAnnotation = "talosve.io/owned-labels"
	taintsAnnotation = "talosve.io/owned-taints"
)

type ownedMetadata struct{ labels, taints []string }

func ownedBy(object *corev1.Node) ownedMetadata {
	split := func(annotation string) []string {
		return strings.FieldsFunc(object.Annotations[annotation], func(r rune) bool { return r == ',' })
	}
	return ownedMetadata{labels: split(labelsAnnotation), taints: split(taintsAnnotation)}
}

func taintID(key, effect string) string { return key + ":" + effect }

func taintIDs(taints []spec.Taint) (ids []string) {
	for _, taint := range taints {
		ids = append(ids, taintID(taint.Key, taint.Effect))
	}
	slices.Sort(ids)
	return ids
}

// Differs says what SetMetadata would change.
func (n Node) Differs(labels map[string]string, taints []spec.Taint) (changes []string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if value, ok := n.Labels[key]; !ok || value != labels[key] || !slices.Contains(n.owned.labels, key) {
			changes = append(changes, "set label "+key+"="+labels[key])
		}
	}
	for _, key := range n.owned.labels {
		if _, wanted := labels[key]; !wanted {
			changes = append(changes, "remove label "+key)
		}
	}
	for _, taint := range taints {
		if !slices.Contains(n.Taints, taint) || !slices.Contains(n.owned.taints, taintID(taint.Key, taint.Effect)) {
			changes = append(changes, "set taint "+taintID(strings.TrimSuffix(taint.Key+"="+taint.Value, "="), taint.Effect))
		}
	}
	for _, id := range n.owned.taints {
		if !slices.Contains(taintIDs(taints), id) {
			changes = append(changes, "remove taint "+id)
		}
	}
	return changes
}

// SetMetadata gives a node these labels and taints, and removes those that an
// earlier call set and this one leaves out. Anyone else's stay.
func (c *Client) SetMetadata(ctx context.Context, node string, labels map[string]string, taints []spec.Taint) error {
	return c.editNode(ctx, "set the labels and taints of node "+node, node, func(object *corev1.Node) {
		if len(nodeOf(object).Differs(labels, taints)) == 0 {
			return
		}
		owned := ownedBy(object)
		for _, key := range owned.labels {
			delete(object.Labels, key)
		}
		for key, value := range labels {
			metav1.SetMetaDataLabel(&object.ObjectMeta, key, value)
		}
		remember(object, labelsAnnotation, slices.Sorted(maps.Keys(labels)))

		replaced := append(taintIDs(taints), owned.taints...)
		object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, func(taint corev1.Taint) bool {
			return slices.Contains(replaced, taintID(taint.Key, string(taint.Effect)))
		})
		for _, taint := range taints {
			object.Spec.Taints = append(object.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
		}
		remember(object, taintsAnnotation, taintIDs(taints))
	})
}

func remember(object *corev1.Node, annotation string, names []string) {
	if len(names) == 0 {
		delete(object.Annotations, annotation)
		return
	}
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotation, strings.Join(names, ","))
}
