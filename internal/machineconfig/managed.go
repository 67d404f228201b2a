package machineconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	document "github.com/siderolabs/talos/pkg/machinery/config/config"
	networkdoc "github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
)

const keepsPKI = "the cluster's secrets are made once and kept in the stack; to take over other secrets, use `deploy adopt`"

// managedSettings are those that a patch may repeat but not change.
var managedSettings = []struct {
	key, instead string
	get          func(*config) any
}{
	{"machine.type", "a node's role follows from its group in the values", func(c *config) any { return c.machine.MachineType }},
	{"machine.install.image", "set talos_version and the image's extensions in the values instead", func(c *config) any { return orEmpty(c.machine.MachineInstall).InstallImage }},
	{"cluster.clusterName", "set cluster.name in the values instead", func(c *config) any { return c.cluster.ClusterName }},
	{"cluster.controlPlane.endpoint", "set cluster.endpoint or the VIP in the values instead", func(c *config) any { return fmt.Sprint(orEmpty(c.endpoint()).URL) }},
	{"cluster.network.podSubnets", "set cluster.pod_subnets in the values instead", func(c *config) any { return orEmpty(c.cluster.ClusterNetwork).PodSubnet }},
	{"cluster.network.serviceSubnets", "set cluster.service_subnets in the values instead", func(c *config) any { return orEmpty(c.cluster.ClusterNetwork).ServiceSubnet }},
	{"machine.ca", keepsPKI, func(c *config) any { return c.machine.MachineCA }},
	{"machine.token", keepsPKI, func(c *config) any { return c.machine.MachineToken }},
	{"cluster.id", keepsPKI, func(c *config) any { return c.cluster.ClusterID }},
	{"cluster.secret", keepsPKI, func(c *config) any { return c.cluster.ClusterSecret }},
	{"cluster.token", keepsPKI, func(c *config) any { return c.cluster.BootstrapToken }},
	{"cluster.ca", keepsPKI, func(c *config) any { return c.cluster.ClusterCA }},
	{"cluster.aggregatorCA", keepsPKI, func(c *config) any { return c.cluster.ClusterAggregatorCA }},
	{"cluster.serviceAccount", keepsPKI, func(c *config) any { return c.cluster.ClusterServiceAccount }},
	{"cluster.etcd.ca", keepsPKI, func(c *config) any { return orEmpty(c.cluster.EtcdConfig).RootCA }},
	{"cluster.aescbcEncryptionSecret", keepsPKI, func(c *config) any { return c.cluster.ClusterAESCBCEncryptionSecret }},
	{"cluster.secretboxEncryptionSecret", keepsPKI, func(c *config) any { return c.cluster.ClusterSecretboxEncryptionSecret }},
}

func managedValues(cfg *config) []string {
	values := make([]string, len(managedSettings))
	for i, setting := range managedSettings {
		// As text, so that a missing key and an empty one are the same.
		values[i] = fmt.Sprintf("%s", setting.get(cfg))
	}
	return values
}

func checkManaged(cfg *config, before []string) error {
	var problems []error
	for i, value := range managedValues(cfg) {
		if value != before[i] {
			problems = append(problems, managedError(managedSettings[i].key, managedSettings[i].instead))
		}
	}
	return errors.Join(problems...)
}

func managedError(key, instead string) error {
	return fmt.Errorf("%s is managed by talosve and a patch may not change it: %s", key, instead)
}

// setHostname names the node. A patch may spell out the same name, with or
// without a domain and in either of Talos's forms.
func (r *renderer) setHostname(cfg *config) error {
	refusal := managedError("the hostname", "set the node's hostname in the values instead")
	agrees := func(hostname string) bool {
		return hostname == "" || hostname == r.Node.Name || strings.HasPrefix(hostname, r.Node.Name+".")
	}
	doc := networkdoc.NewHostnameConfigV1Alpha1()
	if found := all[*networkdoc.HostnameConfigV1Alpha1](cfg); len(found) > 0 {
		doc = found[0]
	}
	inMain := cfg.peekNetwork().NetworkHostname
	automatic := doc.ConfigAuto != nil && *doc.ConfigAuto != nethelpers.AutoHostnameKindOff
	if _, overridden := orEmpty(cfg.machine.MachineKubelet).KubeletExtraArgs["hostname-override"]; overridden ||
		automatic || !agrees(inMain) || !agrees(doc.ConfigHostname) {
		return refusal
	}

	cfg.remove(is[*networkdoc.HostnameConfigV1Alpha1])
	hostname := max(r.Node.Name, inMain, doc.ConfigHostname) // the one with a domain, if any
	if inMain != "" || r.contract.Minor < networkDocumentsSince || *orEmpty(orEmpty(cfg.machine.MachineFeatures).StableHostname) {
		cfg.network().NetworkHostname = hostname
		return nil
	}
	doc.ConfigAuto, doc.ConfigHostname = nil, hostname
	cfg.documents = slices.Insert(cfg.documents, 0, document.Document(doc))
	return nil
}
