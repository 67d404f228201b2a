package kubeapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

const none = "<none>"

type cell struct {
	heading string
	value   any
}

// table is what kubectl prints.
func table(req *request, objects []object, revision string) *metav1.Table {
	t := &metav1.Table{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "Table"},
		ListMeta: metav1.ListMeta{ResourceVersion: revision},
		Rows:     []metav1.TableRow{},
	}
	t.ColumnDefinitions = []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}}
	usual, wide := cells(req.kind.empty())
	for priority, group := range [][]cell{usual, wide} {
		for _, c := range group {
			t.ColumnDefinitions = append(t.ColumnDefinitions, metav1.TableColumnDefinition{Name: c.heading, Type: "string", Priority: int32(priority)})
		}
	}
	for _, obj := range objects {
		row := metav1.TableRow{Cells: []any{obj.GetName()}}
		for _, c := range slices.Concat(cells(obj)) {
			row.Cells = append(row.Cells, c.value)
		}
		row.Object.Object = obj
		if req.query.Get("includeObject") != string(metav1.IncludeObject) {
			partial := meta.AsPartialObjectMetadata(obj)
			partial.TypeMeta = metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}
			row.Object.Object = partial
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func cells(obj object) (usual, wide []cell) {
	age := cell{"Age", duration.HumanDuration(time.Since(obj.GetCreationTimestamp().Time))}
	ratio := func(ready, all int32) cell { return cell{"Ready", fmt.Sprintf("%d/%d", ready, all)} }
	switch o := obj.(type) {
	case *corev1.Node:
		info := o.Status.NodeInfo
		return []cell{{"Status", nodeState(o)}, {"Roles", nodeRoles(o)}, age, {"Version", info.KubeletVersion}},
			[]cell{
				{"Internal-IP", cmp.Or(internalIP(o), none)}, {"External-IP", none}, {"OS-Image", info.OSImage},
				{"Kernel-Version", info.KernelVersion}, {"Container-Runtime", info.ContainerRuntimeVersion},
			}
	case *corev1.Pod:
		all, ready := int32(len(o.Spec.Containers)), int32(0)
		if podReady(o) {
			ready = all
		}
		return []cell{ratio(ready, all), {"Status", podState(o)}, {"Restarts", 0}, age},
			[]cell{{"IP", cmp.Or(o.Status.PodIP, none)}, {"Node", cmp.Or(o.Spec.NodeName, none)}}
	case *corev1.Namespace:
		return []cell{{"Status", o.Status.Phase}, age}, nil
	case *corev1.Service:
		return []cell{{"Type", o.Spec.Type}, {"Cluster-IP", o.Spec.ClusterIP}, age}, nil
	case *appsv1.Deployment:
		s := o.Status
		return []cell{ratio(s.ReadyReplicas, count(o.Spec.Replicas)), {"Up-to-date", s.UpdatedReplicas}, {"Available", s.AvailableReplicas}, age}, nil
	case *appsv1.StatefulSet:
		return []cell{ratio(o.Status.ReadyReplicas, count(o.Spec.Replicas)), age}, nil
	case *appsv1.DaemonSet:
		s := o.Status
		return []cell{
			{"Desired", s.DesiredNumberScheduled}, {"Current", s.CurrentNumberScheduled}, {"Ready", s.NumberReady},
			{"Up-to-date", s.UpdatedNumberScheduled}, {"Available", s.NumberAvailable}, age,
		}, nil
	case *policyv1.PodDisruptionBudget:
		return []cell{{"Allowed Disruptions", o.Status.DisruptionsAllowed}, age}, nil
	}
	return []cell{age}, nil
}

func nodeState(node *corev1.Node) string {
	state := "NotReady"
	if nodeReady(node) {
		state = "Ready"
	}
	if node.Spec.Unschedulable {
		state += ",SchedulingDisabled"
	}
	return state
}

func nodeRoles(node *corev1.Node) string {
	var roles []string
	for label := range node.Labels {
		if role, ok := strings.CutPrefix(label, "node-role.kubernetes.io/"); ok {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return cmp.Or(strings.Join(roles, ","), none)
}

func podState(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "Terminating"
	}
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Waiting != nil {
			return container.State.Waiting.Reason
		}
	}
	return string(pod.Status.Phase)
}
