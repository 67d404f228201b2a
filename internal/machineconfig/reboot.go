package machineconfig

import (
	"reflect"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/types/cri"
	"github.com/siderolabs/talos/pkg/machinery/config/types/runtime"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// needsReboot is our own verdict, because Talos 1.14 no longer gives one and
// older versions accept some changes that they do not act on.
func needsReboot(have, want *config) bool {
	return !reflect.DeepEqual(readAtBoot(have), readAtBoot(want)) || readdresses(have, want)
}

// readdresses reports whether a VM's NIC gives up its address or gateway. Talos
// read both from cloud-init at boot too, and keeps those beside the config's: the
// old default route would stay, and the kernel would refuse the new one.
func readdresses(have, want *config) bool {
	wanted := addressingOf(want)
	for mac, was := range addressingOf(have) {
		now, kept := wanted[mac]
		if kept && (was.address != "" && was.address != now.address || was.gateway != "" && was.gateway != now.gateway || was.furtherLease && !now.furtherLease) {
			return true
		}
	}
	return false
}

type addressing struct {
	address, gateway string
	// furtherLease is DHCP on a NIC after the first, whose default route we hold back.
	furtherLease bool
}

// addressingOf reads the first entry for each MAC, which is ours.
func addressingOf(cfg *config) map[string]addressing {
	byMAC := map[string]addressing{}
	for _, device := range cfg.peekNetwork().NetworkInterfaces {
		mac := orEmpty(device.DeviceSelector).NetworkDeviceHardwareAddress
		if _, seen := byMAC[mac]; seen || mac == "" {
			continue
		}
		found := addressing{furtherLease: len(byMAC) > 0 && device.DHCP()}
		if len(device.DeviceAddresses) > 0 && !device.DHCP() {
			found.address = device.DeviceAddresses[0]
		}
		if routes := device.DeviceRoutes; len(routes) > 0 && strings.HasSuffix(routes[0].RouteNetwork, "/0") {
			found.gateway = routes[0].RouteGateway
		}
		byMAC[mac] = found
	}
	return byMAC
}

// bootSettings are those that a running node does not pick up.
type bootSettings struct {
	// Talos up to 1.13 refuses to change these without a reboot.
	version string
	persist *bool
	machine v1alpha1.MachineConfig

	// These it accepts, but only reads when a service starts.
	etcd         v1alpha1.EtcdConfig
	environment  []*runtime.EnvironmentV1Alpha1
	registryAuth map[string][4]string
}

func readAtBoot(cfg *config) bootSettings {
	m := *cfg.machine
	m.MachineCA, m.MachineAcceptedCAs, m.MachineCertSANs = nil, nil, nil
	m.MachineTime, m.MachineInstall, m.MachineNetwork, m.MachineLogging = nil, nil, nil, nil
	m.MachineSysfs, m.MachineSysctls, m.MachineKernel = nil, nil, nil
	m.MachineControlPlane, m.MachineKubelet, m.MachinePods, m.MachineSeccompProfiles = nil, nil, nil, nil
	m.MachineNodeAnnotations, m.MachineNodeLabels, m.MachineNodeTaints = nil, nil, nil
	m.MachineRegistries = v1alpha1.RegistriesConfig{}
	if m.MachineFeatures != nil {
		f := *m.MachineFeatures
		f.KubernetesTalosAPIAccessConfig, f.KubePrismSupport, f.HostDNSSupport, f.ImageCacheSupport = nil, nil, nil, nil
		f.FeatureNodeAddressSortAlgorithm = ""
		m.MachineFeatures = &f
	}

	settings := bootSettings{
		version:     cfg.main.ConfigVersion,
		persist:     cfg.main.ConfigPersist,
		machine:     m,
		etcd:        *orEmpty(cfg.cluster.EtcdConfig),
		environment: all[*runtime.EnvironmentV1Alpha1](cfg),
	}
	for host, registry := range cfg.machine.MachineRegistries.RegistryConfig {
		if auth := orEmpty(registry).RegistryAuth; auth != nil {
			put(&settings.registryAuth, host, [4]string{auth.Username(), auth.Password(), auth.Auth(), auth.IdentityToken()})
		}
	}
	for _, auth := range all[*cri.RegistryAuthConfigV1Alpha1](cfg) {
		put(&settings.registryAuth, auth.Name(), [4]string{auth.Username(), auth.Password(), auth.Auth(), auth.IdentityToken()})
	}
	return settings
}
