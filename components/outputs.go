package components

import (
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Node says where a node of a running cluster is.
type Node struct {
	Name  string `pulumi:"name"`
	Group string `pulumi:"group"`
	// Role is controlplane or worker.
	Role    string `pulumi:"role"`
	Address string `pulumi:"address"`
	// Host and VMID are empty for an existing machine.
	Host         string `pulumi:"host"`
	VMID         int    `pulumi:"vm_id"`
	TalosVersion string `pulumi:"talos_version"`
}

// NodeArrayOutput is an Output of []Node.
type NodeArrayOutput struct{ *pulumi.OutputState }

// ElementType is []Node.
func (NodeArrayOutput) ElementType() reflect.Type { return reflect.TypeFor[[]Node]() }

func init() { pulumi.RegisterOutputType(NodeArrayOutput{}) }

// health is the last stage, which knows how the cluster turned out.
type health struct {
	pulumi.CustomResourceState

	Endpoint            pulumi.StringOutput    `pulumi:"endpoint"`
	Nodes               NodeArrayOutput        `pulumi:"nodes"`
	Talosconfig         pulumi.StringOutput    `pulumi:"talosconfig"`
	Kubeconfig          pulumi.StringOutput    `pulumi:"kubeconfig"`
	ClientConfiguration pulumi.StringMapOutput `pulumi:"clientConfiguration"`
}

// deferOutputs gives the cluster its outputs before the stage that they come
// from is declared, so that its parts can derive theirs.
func (c *TalosCluster) deferOutputs(ctx *pulumi.Context) (resolve func(*health)) {
	endpoint, resolveEndpoint := pulumi.DeferredOutput[string](ctx.Context())
	nodes, resolveNodes := pulumi.DeferredOutput[[]Node](ctx.Context())
	talosconfig, resolveTalosconfig := pulumi.DeferredOutput[string](ctx.Context())
	kubeconfig, resolveKubeconfig := pulumi.DeferredOutput[string](ctx.Context())
	client, resolveClient := pulumi.DeferredOutput[map[string]string](ctx.Context())

	c.Endpoint.OutputState, c.Nodes.OutputState = endpoint.OutputState, nodes.OutputState
	c.Talosconfig.OutputState, c.Kubeconfig.OutputState = talosconfig.OutputState, kubeconfig.OutputState
	c.ClientConfiguration.OutputState = client.OutputState
	return func(h *health) {
		resolveEndpoint(h.Endpoint)
		resolveNodes(h.Nodes)
		resolveTalosconfig(h.Talosconfig)
		resolveKubeconfig(h.Kubeconfig)
		resolveClient(h.ClientConfiguration)
	}
}
