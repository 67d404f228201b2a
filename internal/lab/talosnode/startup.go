package talosnode

import (
	"fmt"
	"maps"
	"slices"
)

const kubeletService = "kubelet"

// The reasons for which a container waits.
const (
	imagePullBackOff = "ImagePullBackOff"
	crashLoopBackOff = "CrashLoopBackOff"
)

func flagNames(args map[string][]string) []string { return slices.Sorted(maps.Keys(args)) }

func pullFailure(reference string) string {
	return fmt.Sprintf("failed to pull image %q: failed to resolve reference %[1]q: %[1]s: not found", reference)
}

func unpulledService(id, image string) service {
	return service{id: id, state: serviceFailed, event: "Failed to run pre stage: " + pullFailure(image)}
}

func crashingService(id, reason string) service {
	return service{id: id, state: serviceWaiting, event: "Error running Containerd(" + id + "), going to restart forever: " + reason}
}

func exitedWithError(id string) string { return fmt.Sprintf("task %q failed: exit code 1", id) }

// obstacle is what keeps a component from running, if anything does.
func (m *Machine) obstacle(component, image string, flags []string) string {
	switch {
	case m.unpublished(image):
		return imagePullBackOff
	case m.rejectsFlag(component, image, flags):
		return crashLoopBackOff
	}
	return ""
}

func (m *Machine) kubeletObstacle() string {
	return m.obstacle(kubeletService, m.Settings.Kubelet.Image, m.Settings.Kubelet.Flags)
}

// kubeletRuns is about the process, which needs no API server.
func (m *Machine) kubeletRuns() bool { return m.started() && m.kubeletObstacle() == "" }

// startKubelet notes how far the service has ever come in this boot.
func (m *Machine) startKubelet() {
	if m.started() {
		k := &m.Session.Kubelet
		k.Pulled = k.Pulled || m.kubeletObstacle() != imagePullBackOff
		k.Up = k.Up || m.kubeletRuns()
	}
}

func (m *Machine) kubeletService() service {
	switch obstacle := m.kubeletObstacle(); {
	case obstacle == imagePullBackOff:
		return unpulledService(kubeletService, m.Settings.Kubelet.Image)
	case obstacle == crashLoopBackOff:
		return crashingService(kubeletService, exitedWithError(kubeletService))
	case m.Session.Kubelet.Failure != "":
		return crashingService(kubeletService, m.Session.Kubelet.Failure)
	}
	return healthyService(kubeletService)
}
