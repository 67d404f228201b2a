package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const talosCordon = "talos.dev/cordoned"

func (c *Cluster) serveEviction(req *request) error {
	eviction := policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{}}
	if err := json.Unmarshal(req.body, &eviction); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	pod, err := c.find(req)
	if err != nil {
		return err
	}
	if err := c.checkBudget(pod.(*corev1.Pod)); err != nil {
		return err
	}
	var options metav1.DeleteOptions
	if eviction.DeleteOptions != nil {
		options = *eviction.DeleteOptions
	}
	return c.deleteAsAsked(req, pod, options)
}

func (c *Cluster) checkBudget(pod *corev1.Pod) error {
	if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return nil
	}
	var budget *policyv1.PodDisruptionBudget
	for _, obj := range c.list(budgets, pod.Namespace) {
		if candidate := obj.(*policyv1.PodDisruptionBudget); covered(candidate).Matches(labels.Set(pod.Labels)) {
			if budget != nil {
				return errors.New("this pod has more than one PodDisruptionBudget, which the eviction subresource does not support")
			}
			budget = candidate
		}
	}
	if budget == nil || budget.Status.DisruptionsAllowed > 0 {
		return nil
	}
	status, policy := budget.Status, budget.Spec.UnhealthyPodEvictionPolicy
	met := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	if !podReady(pod) && (met || policy != nil && *policy == policyv1.AlwaysAllow) {
		return nil
	}
	refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, status.DesiredHealthy, status.CurrentHealthy),
	}}
	return refusal
}

func covered(budget *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (c *Cluster) syncBudget(budget *policyv1.PodDisruptionBudget) {
	selector := covered(budget)
	var existing, healthy, expected int32
	counted := map[object]bool{}
	for key, obj := range c.objects[pods] {
		pod := obj.(*corev1.Pod)
		if key.namespace != budget.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		existing++
		if podReady(pod) && pod.DeletionTimestamp == nil {
			healthy++
		}
		if owner, replicas := c.scaleOf(pod); !counted[owner] {
			counted[owner] = true
			expected += replicas
		}
	}

	share := func(amount *intstr.IntOrString) int32 {
		n, _ := intstr.GetScaledValueFromIntOrPercent(amount, int(expected), true) // What is unset or malformed is none.
		return int32(n)
	}
	desired := share(budget.Spec.MinAvailable)
	if budget.Spec.MaxUnavailable != nil {
		desired = max(0, expected-share(budget.Spec.MaxUnavailable))
	} else if least := budget.Spec.MinAvailable; least != nil && least.Type == intstr.Int {
		expected = existing
	}
	edit(c, budgets, budget, func(budget *policyv1.PodDisruptionBudget) {
		budget.Status = policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: budget.Generation, ExpectedPods: expected,
			CurrentHealthy: healthy, DesiredHealthy: desired, DisruptionsAllowed: max(0, healthy-desired),
		}
	})
}

// scaleOf finds what decides how many like this there are, and that number.
func (c *Cluster) scaleOf(obj object) (object, int32) {
	at, _ := controllerOf(obj)
	switch owner := c.objects[at.resource][at.key].(type) {
	case *appsv1.ReplicaSet:
		if top, replicas := c.scaleOf(owner); top != object(owner) {
			return top, replicas
		}
		return owner, count(owner.Spec.Replicas)
	case *appsv1.Deployment:
		return owner, count(owner.Spec.Replicas)
	case *appsv1.StatefulSet:
		return owner, count(owner.Spec.Replicas)
	}
	return obj, 1
}

func evictable(pod *corev1.Pod) bool {
	owner, _ := controllerOf(pod)
	return owner.resource != daemonSets && !isMirror(pod) && !finished(pod)
}

// Drained reports whether the node is cordoned and holds no evictable pod. A
// Node that does not exist is drained.
func (c *Cluster) Drained(name string) bool {
	defer c.lock()()
	node, exists := get[*corev1.Node](c, nodes, "", name)
	return !exists || node.Spec.Unschedulable && countPods(c.pods(name), evictable) == 0
}

// Drain is Talos's own cordon and drain, which leaves ownerless pods alone. It
// keeps evicting until the others have gone or ctx ends; Talos ignores the error.
func (c *Cluster) Drain(ctx context.Context, node string) error {
	for {
		changed := c.Changed()
		if c.evictAll(node) == 0 {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("drain %s: %w", node, ctx.Err())
		}
	}
}

// evictAll cordons the node, evicts what budgets allow, and counts the pods that it tried.
func (c *Cluster) evictAll(name string) (tried int) {
	defer c.lock()()
	if node, ok := get[*corev1.Node](c, nodes, "", name); ok && !node.Spec.Unschedulable {
		edit(c, nodes, node, func(node *corev1.Node) {
			node.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, talosCordon, "true")
		})
	}
	for _, pod := range c.pods(name) {
		if !evictable(pod) || metav1.GetControllerOfNoCopy(pod) == nil {
			continue
		}
		tried++
		if c.checkBudget(pod) == nil {
			c.remove(pods, pod)
			c.settle() // The budget must count this one before the next.
		}
	}
	return tried
}

// Uncordon lifts a cordon that Drain set, as Talos does at boot, and no other.
func (c *Cluster) Uncordon(name string) {
	defer c.lock()()
	if node, ok := get[*corev1.Node](c, nodes, "", name); ok && metav1.HasAnnotation(node.ObjectMeta, talosCordon) {
		edit(c, nodes, node, func(node *corev1.Node) {
			node.Spec.Unschedulable = false
			delete(node.Annotations, talosCordon)
		})
	}
}
