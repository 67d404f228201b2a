package kube_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/talosve/talosve/internal/kube"
)

var patient = kube.DrainOptions{Timeout: time.Minute}

func podSpec(node string) corev1.PodSpec {
	return corev1.PodSpec{
		NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}},
		Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}
}

// addPod adds a ready pod whose controller, of the kind given, has its name.
func (c *cluster) addPod(t *testing.T, node, name, controller string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}, Spec: podSpec(node)}
	if controller != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: controller, Name: name, UID: "1", Controller: new(true)}}
	}
	pods := c.admin.CoreV1().Pods("default")
	pod, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(t, err)
}

func (c *cluster) podsOn(t *testing.T, node string) (names []string) {
	list, err := c.admin.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	require.NoError(t, err)
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names
}

// runKubelet confirms the end of each terminating pod on node.
func (c *cluster) runKubelet(t *testing.T, node string) {
	pods := c.admin.CoreV1().Pods("default")
	watch, err := pods.Watch(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node, ResourceVersion: "0"})
	require.NoError(t, err)
	var done sync.WaitGroup
	t.Cleanup(done.Wait)
	done.Go(func() {
		for event := range watch.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
				_ = pods.Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
			}
		}
	})
}

func (c *cluster) addGuardedPod(t *testing.T, name string) {
	c.addNode(t, name, corev1.ConditionTrue)
	c.addPod(t, name, name, "StatefulSet")
	c.runKubelet(t, name)
	_, err := c.admin.PolicyV1().PodDisruptionBudgets("default").Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-budget"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.allowDisruptions(t, name, 0)
}

func (c *cluster) allowDisruptions(t *testing.T, name string, allowed int) {
	status := fmt.Appendf(nil, `{"status":{"observedGeneration":1,"desiredHealthy":1,"currentHealthy":%d,"disruptionsAllowed":%d}}`, 1+allowed, allowed)
	_, err := c.admin.PolicyV1().PodDisruptionBudgets("default").Patch(t.Context(), name+"-budget", types.MergePatchType, status, metav1.PatchOptions{}, "status")
	require.NoError(t, err)
}

func (c *cluster) testDrain(t *testing.T) {
	labels := map[string]string{"app": "agent"}
	_, err := c.admin.AppsV1().DaemonSets("default").Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec("")},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.addNode(t, "busy", corev1.ConditionTrue)
	c.addPod(t, "busy", "agent", "DaemonSet")
	c.addPod(t, "busy", "web", "ReplicaSet")
	c.addPod(t, "elsewhere", "neighbour", "ReplicaSet")

	err = c.Drain(t.Context(), "busy", kube.DrainOptions{Timeout: time.Second})
	require.ErrorContains(t, err, "pod default/web is still terminating")

	c.runKubelet(t, "busy")
	require.NoError(t, c.Drain(t.Context(), "busy", patient))
	assert.Equal(t, []string{"agent"}, c.podsOn(t, "busy"))
	assert.Equal(t, []string{"neighbour"}, c.podsOn(t, "elsewhere"))
}

func (c *cluster) testBudget(t *testing.T) {
	c.addGuardedPod(t, "db")
	err := c.Drain(t.Context(), "db", kube.DrainOptions{Timeout: time.Second})
	for _, want := range []string{"pod default/db", "db-budget", "cluster.rollout.force_drain"} {
		require.ErrorContains(t, err, want)
	}

	// An interrupt is not a time-out: it forces nothing.
	ctx, interrupt := context.WithCancel(t.Context())
	require.ErrorIs(t, c.Drain(ctx, "db", kube.DrainOptions{Force: true, Progress: func(string) { interrupt() }}), context.Canceled)
	assert.Equal(t, []string{"db"}, c.podsOn(t, "db"))

	options := patient
	relax := sync.OnceFunc(func() { c.allowDisruptions(t, "db", 1) })
	options.Progress = func(string) { relax() }
	require.NoError(t, c.Drain(t.Context(), "db", options))
	assert.Empty(t, c.podsOn(t, "db"))
}

func (c *cluster) testForce(t *testing.T) {
	c.addGuardedPod(t, "forced")
	require.NoError(t, c.Drain(t.Context(), "forced", kube.DrainOptions{Timeout: time.Second, Force: true}))
	assert.Empty(t, c.podsOn(t, "forced"))
}

func (c *cluster) testDeadNode(t *testing.T) {
	c.addNode(t, "dead", corev1.ConditionUnknown)
	c.addPod(t, "dead", "stranded", "ReplicaSet")
	require.NoError(t, c.Drain(t.Context(), "dead", patient))
	pod, err := c.admin.CoreV1().Pods("default").Get(t.Context(), "stranded", metav1.GetOptions{})
	require.NoError(t, err)
	assert.NotNil(t, pod.DeletionTimestamp)
}

func (c *cluster) testBarePod(t *testing.T) {
	c.addNode(t, "bare", corev1.ConditionTrue)
	c.addPod(t, "bare", "bare", "")
	c.addPod(t, "bare", "managed", "ReplicaSet")
	c.runKubelet(t, "bare")
	require.ErrorContains(t, c.Drain(t.Context(), "bare", patient), "no controller would recreate pod default/bare")
	assert.Len(t, c.podsOn(t, "bare"), 2)

	require.NoError(t, c.Drain(t.Context(), "bare", kube.DrainOptions{Force: true}))
	assert.Empty(t, c.podsOn(t, "bare"))
}

func (c *cluster) testDetach(t *testing.T) {
	attachments := c.admin.StorageV1().VolumeAttachments()
	_, err := attachments.Create(t.Context(), &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "held"},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: "csi", NodeName: "holder", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv-1")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.ErrorContains(t, c.WaitForDetach(t.Context(), "holder", 500*time.Millisecond), "still attached: pv-1")
	require.NoError(t, c.WaitForDetach(t.Context(), "another", time.Minute))

	require.NoError(t, attachments.Delete(t.Context(), "held", metav1.DeleteOptions{}))
	require.NoError(t, c.WaitForDetach(t.Context(), "holder", time.Minute))
}
