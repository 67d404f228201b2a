package components

import (
	"cmp"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/talosve/talosve/components/spec"
)

// PrivateNetworkArgs describe a private network.
type PrivateNetworkArgs struct {
	Cluster *TalosCluster
	spec.PrivateNetwork
}

// PrivateNetwork is an isolated bridge on each of the cluster's hosts.
type PrivateNetwork struct {
	pulumi.ResourceState

	Bridge pulumi.StringOutput
}

// NewPrivateNetwork declares the cluster's one private network.
func NewPrivateNetwork(ctx *pulumi.Context, name string, args *PrivateNetworkArgs, opts ...pulumi.ResourceOption) (*PrivateNetwork, error) {
	c, part := args.Cluster, &PrivateNetwork{Bridge: pulumi.String(args.Bridge).ToStringOutput()}
	if err := c.add(ctx, privateNetworkToken, name, part, opts); err != nil {
		return nil, err
	}
	if c.network != nil {
		return nil, fmt.Errorf("%s: a cluster has one PrivateNetwork", name)
	}
	c.network, c.desired.Network = part, new(args.PrivateNetwork)
	return part, ctx.RegisterResourceOutputs(part, pulumi.Map{"bridge": part.Bridge})
}

// RouterArgs describe a router.
type RouterArgs struct {
	Cluster *TalosCluster
	spec.Router
}

// Router is a container that gives a PrivateNetwork NAT, DNS and DHCP. The
// provider reaches the nodes through it.
type Router struct {
	pulumi.ResourceState

	// Address is where the router is reached from outside.
	Address pulumi.StringOutput
}

// NewRouter declares the cluster's one router.
func NewRouter(ctx *pulumi.Context, name string, args *RouterArgs, opts ...pulumi.ResourceOption) (*Router, error) {
	c, part := args.Cluster, &Router{Address: outerAddress(args.Container)}
	if err := c.add(ctx, routerToken, name, part, opts); err != nil {
		return nil, err
	}
	if c.router != nil {
		return nil, fmt.Errorf("%s: a cluster has one Router", name)
	}
	c.router, c.desired.Router = part, new(args.Router)
	return part, ctx.RegisterResourceOutputs(part, pulumi.Map{"address": part.Address})
}

// ManagementHostArgs describe a management container.
type ManagementHostArgs struct {
	Cluster *TalosCluster
	spec.Management
}

// ManagementHost is a container with talosctl and kubectl, set up for the cluster.
type ManagementHost struct {
	pulumi.ResourceState

	// Address is where to log in, as root.
	Address pulumi.StringOutput
}

// NewManagementHost declares the cluster's one management container.
func NewManagementHost(ctx *pulumi.Context, name string, args *ManagementHostArgs, opts ...pulumi.ResourceOption) (*ManagementHost, error) {
	c, part := args.Cluster, &ManagementHost{Address: outerAddress(args.Container)}
	if err := c.add(ctx, managementToken, name, part, opts); err != nil {
		return nil, err
	}
	if c.management != nil {
		return nil, fmt.Errorf("%s: a cluster has one ManagementHost", name)
	}
	c.management, c.desired.Management = part, new(args.Management)
	return part, ctx.RegisterResourceOutputs(part, pulumi.Map{"address": part.Address})
}

func outerAddress(container spec.Container) pulumi.StringOutput {
	return pulumi.String(cmp.Or(container.Uplink.Address, container.Inside.Address).Addr().String()).ToStringOutput()
}
