package kubeapi_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab/kubeapi"
)

const widgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

const widget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {size: 1}}`

func TestKubectl(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("kubectl is not on PATH")
	}
	f := start(t, 2, kubeapi.Options{})
	home := t.TempDir()
	try := func(input, args string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "kubectl", append(strings.Fields(args), "--server", f.url)...)
		cmd.Env, cmd.Stdin = []string{"HOME=" + home}, strings.NewReader("---\n"+input)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	run := func(input, args string) string {
		t.Helper()
		output, err := try(input, args)
		require.NoError(t, err, output)
		assert.NotContains(t, strings.ToLower(output), "error")
		return output
	}

	assert.Contains(t, run("", "version"), "Server Version: "+version)
	assert.Regexp(t, `n1 +Ready +<none> +\S+ +v1.34.3 +192.0.2.1 +<none> +Talos`, run("", "get nodes -o wide"))
	run("", "label node n1 node-role.kubernetes.io/storage=")
	run("", "taint node n1 slow=yes:PreferNoSchedule")
	run("", "cordon n1")
	assert.Regexp(t, `Ready,SchedulingDisabled +storage`, run("", "get node n1"))
	assert.Contains(t, run("", "describe node n1"), "slow=yes:PreferNoSchedule")
	run("", "uncordon n1")

	run("", "create namespace shop")
	web := workload("Deployment", "web", "nginx:1", "replicas: 2")
	assert.Contains(t, run(web, "-n shop apply -f -"), "created")
	assert.Contains(t, run(web, "-n shop apply -f -"), "unchanged")
	assert.Contains(t, run(strings.Replace(web, "nginx:1", "nginx:2", 1), "-n shop apply -f -"), "configured")
	run("", "-n shop rollout status deployment/web --timeout 10s")
	run("", "-n shop scale deployment/web --replicas 3")
	assert.Regexp(t, `deployment.apps/web +3/3`, run("", "-n shop get all"))
	output, err := try(workload("Deployment", "typo", "nginx", "replicaz: 2"), "apply -f -")
	require.Error(t, err)
	assert.Contains(t, output, "replicaz")

	run("", "-n shop create poddisruptionbudget web --selector app=web --min-available 3")
	output, err = try("", "drain n1 --ignore-daemonsets --timeout 1s")
	require.Error(t, err)
	assert.Contains(t, output, "disruption budget")
	run("", "-n shop delete pdb web")
	run("", "drain n1 --ignore-daemonsets --timeout 10s")
	assert.True(t, f.Drained("n1"))

	run(widgetDefinition, "apply --server-side -f -")
	run(widget, "-n shop apply -f -")
	run("", `-n shop patch widget one --subresource status --type merge -p {"status":{"health":"good"}}`)
	assert.Equal(t, "1 good", run("", `-n shop get widget one -o jsonpath={.spec.size}{"\x20"}{.status.health}`))

	run("", "delete namespace shop")
	assert.Empty(t, f.pods("app=web"))
}
