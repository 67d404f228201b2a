package values

import (
	"net/netip"

	"github.com/talosve/talosve/internal/values/diag"
	"github.com/talosve/talosve/internal/values/schema"
)

// nodePodBits is the size of the pod range that Kubernetes gives each node.
const nodePodBits = 24

// Before 1.33 the API server kept the service addresses in a bitmap of this size.
const maxServiceHostBits, largeServiceSubnetsSince = 20, 33

// clusterRange is a pod or service subnet.
type clusterRange struct {
	netip.Prefix
	kind string
	// at is nil for a default.
	at *diag.Place
}

func (r clusterRange) String() string {
	if r.at == nil {
		return "the default " + r.kind + " subnet " + r.Prefix.String()
	}
	return "the " + r.kind + " subnet " + r.Prefix.String() + ", at " + r.at.Cite()
}

func (m *model) clusterRanges(kind string, written []schema.Value[netip.Prefix], resolved []netip.Prefix) []clusterRange {
	if len(written) == 0 {
		return []clusterRange{{Prefix: resolved[0], kind: kind}}
	}
	var ranges []clusterRange
	families := map[bool]bool{}
	for _, value := range written {
		if !value.IsSet() {
			continue
		}
		if families[value.V.Addr().Is4()] {
			m.Errorf(value.At, "Kubernetes takes one IPv4 and one IPv6 %s subnet at most; delete this one", kind)
			continue
		}
		families[value.V.Addr().Is4()] = true
		ranges = append(ranges, clusterRange{value.V, kind, value.At})
	}
	return ranges
}

// checkClusterRanges keeps pods, services and machines apart.
func (m *model) checkClusterRanges(plan []fixedAddress) {
	pods := m.clusterRanges("pod", m.file.Cluster.PodSubnets, m.cluster.PodSubnets)
	services := m.clusterRanges("service", m.file.Cluster.ServiceSubnets, m.cluster.ServiceSubnets)
	for _, pod := range pods {
		for _, service := range services {
			if pod.Overlaps(service.Prefix) {
				m.Errorf(firstPlace(service.at, pod.at), "%s overlaps %s; move one of them", pod, service)
			}
		}
		if spare := nodePodBits - pod.Bits(); pod.Addr().Is4() && (spare < 0 || 1<<spare < len(m.nodes)) {
			m.Warnf(firstPlace(pod.at, m.file.Cluster.At()), "each node takes a /%d of the pod subnet, and %s has too few for %d nodes; set a larger cluster.pod_subnets before the cluster is created",
				nodePodBits, pod.Prefix, len(m.nodes))
		}
	}
	for _, service := range services {
		if kubernetes := m.file.Cluster.KubernetesVersion; kubernetes.IsSet() && kubernetes.V.Minor < largeServiceSubnetsSince &&
			service.Addr().BitLen()-service.Bits() > maxServiceHostBits {
			m.Errorf(service.at, "the API server of Kubernetes %s does not start with a service subnet this large; make it a /%d or smaller",
				kubernetes.V, service.Addr().BitLen()-maxServiceHostBits)
		}
	}
	for _, r := range append(pods, services...) {
		m.checkOverlap(r, plan)
	}
}

func (m *model) checkOverlap(r clusterRange, plan []fixedAddress) {
	reported := map[netip.Prefix]bool{}
	for _, a := range plan {
		network := a.subnet
		if !network.IsValid() {
			network = netip.PrefixFrom(a.addr, a.addr.BitLen())
		}
		if r.Overlaps(network) && !reported[network] && !a.isGateway {
			reported[network] = true
			m.Errorf(a.at, "the network %s overlaps %s; set cluster.%s_subnets to a range that nothing else uses", network, r, r.kind)
		}
	}
	if dhcp := m.file.Cluster.DHCPRange; len(reported) == 0 && (r.Contains(dhcp.V.First) || inRange(dhcp.V, r.Addr())) {
		m.Errorf(dhcp.At, "the range overlaps %s; set cluster.%s_subnets to a range that nothing else uses", r, r.kind)
	}
}
