package machineconfig

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// component ties a Kubernetes component's image in a config to its version.
type component struct {
	key        string
	repository string
	image      *string
	version    *string
}

// componentsOf lists the components that the node runs or, for kube-proxy,
// defines. It adds the sections that cfg lacks.
func componentsOf(cfg *config, versions *Kubernetes) []component {
	components := []component{
		{"machine.kubelet.image", constants.KubeletImage, &ensure(&cfg.machine.MachineKubelet).KubeletImage, &versions.Kubelet},
	}
	if !cfg.machine.Type().IsControlPlane() {
		return components
	}
	c := cfg.cluster
	return append(components,
		component{"cluster.apiServer.image", constants.KubernetesAPIServerImage, &ensure(&c.APIServerConfig).ContainerImage, &versions.APIServer},
		component{"cluster.controllerManager.image", constants.KubernetesControllerManagerImage, &ensure(&c.ControllerManagerConfig).ContainerImage, &versions.ControllerManager},
		component{"cluster.scheduler.image", constants.KubernetesSchedulerImage, &ensure(&c.SchedulerConfig).ContainerImage, &versions.Scheduler},
		component{"cluster.proxy.image", constants.KubeProxyImage, &ensure(&c.ProxyConfig).ContainerImage, &versions.Proxy},
	)
}

// image is a reference such as ghcr.io/siderolabs/kubelet:v1.34.3-fat.
type image struct {
	repository, version string
	// flavour is the -fat or -slim that a kubelet's tag can end in.
	flavour string
	digest  bool
}

func parseImage(reference string) image {
	var parsed image
	parsed.repository, _, parsed.digest = strings.Cut(reference, "@")
	if colon := strings.LastIndex(parsed.repository, ":"); colon > strings.LastIndex(parsed.repository, "/") {
		parsed.repository, parsed.version = parsed.repository[:colon], parsed.repository[colon+1:]
	}
	for _, flavour := range []string{"-fat", "-slim"} {
		if version, found := strings.CutSuffix(parsed.version, flavour); found {
			parsed.version, parsed.flavour = version, flavour
		}
	}
	return parsed
}

// setImages keeps the repository that a patch chose and sets the tag.
func (r *renderer) setImages(cfg *config) error {
	for _, c := range componentsOf(cfg, &r.Kubernetes) {
		patched := parseImage(*c.image)
		if patched.digest || patched.version != "" && patched.version != r.version("") {
			return fmt.Errorf("%s pins a Kubernetes version other than the cluster's %s: set kubernetes_version in the values instead; "+
				"to use a mirror, give the image without a tag", c.key, r.version(""))
		}
		*c.image = cmp.Or(patched.repository, c.repository) + ":" + r.version(*c.version) + patched.flavour
	}
	return nil
}
