package kubeapi_test

import (
	"fmt"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/talosve/talosve/internal/lab/kubeapi"
)

const version = "v1.34.3"

type fixture struct {
	*kubeapi.Cluster
	t      *testing.T
	url    string
	client *kubernetes.Clientset
}

// start serves a cluster with a CNI and the nodes n1, n2 and so on.
func start(t *testing.T, nodes int, options kubeapi.Options) *fixture {
	t.Helper()
	cluster := kubeapi.New(options)
	server := httptest.NewServer(cluster.Handler(version))
	t.Cleanup(server.Close)
	t.Cleanup(cluster.Close)

	f := &fixture{cluster, t, server.URL, kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})}
	f.create(workload("DaemonSet", "kube-flannel", "flannel", ""))
	for i := 1; i <= nodes; i++ {
		require.NoError(t, cluster.StartKubelet(kubelet(i)))
	}
	return f
}

func kubelet(i int) kubeapi.Kubelet {
	return kubeapi.Kubelet{
		Name: fmt.Sprint("n", i), Version: version, OSImage: "Talos (v1.13.9)",
		Addresses: []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, byte(i)})},
	}
}

func workload(kind, name, image, moreSpec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: main, image: %[3]s}]}
  %[4]s
`, kind, name, image, moreSpec)
}

func budget(app, rule string) string {
	return fmt.Sprintf(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %s}
spec: {selector: {matchLabels: {app: %[1]s}}, %s}
`, app, rule)
}

func (f *fixture) create(manifests string) {
	f.t.Helper()
	require.NoError(f.t, f.CreateMissing([]byte(manifests)))
}

func (f *fixture) pods(selector string) []corev1.Pod {
	f.t.Helper()
	list, err := f.client.CoreV1().Pods("").List(f.t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(f.t, err)
	return list.Items
}

func (f *fixture) node(name string) *corev1.Node {
	f.t.Helper()
	node, err := f.client.CoreV1().Nodes().Get(f.t.Context(), name, metav1.GetOptions{})
	require.NoError(f.t, err)
	return node
}

func (f *fixture) ready(name string) bool {
	node, _ := f.Node(name)
	return node.Ready
}
