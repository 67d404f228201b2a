// Package kubeapi simulates one Kubernetes cluster.
package kubeapi

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Options set how long things take. The zero value makes everything instant.
type Options struct {
	// PodStop is how long a deleted pod takes to go, and so how long a drain takes.
	PodStop time.Duration
	// PodStart is how long a pod takes to become ready.
	PodStart time.Duration
	// VolumeDetach is how long a volume stays attached after its last pod went.
	VolumeDetach time.Duration
}

// Cluster is what one etcd cluster holds, with the controllers that act on it.
// It is safe for concurrent use, and never calls back.
type Cluster struct{}

// New returns a cluster with the system namespaces and the kubernetes Service.
func New(Options) *Cluster { return &Cluster{} }

// Handler plays one API server of the given version ("v1.34.3"). TLS, client
// authentication and quorum are the caller's business. A watch ends with its
// request's context.
func (c *Cluster) Handler(version string) http.Handler { return http.NotFoundHandler() }

// Close stops the timers and ends all watches.
func (c *Cluster) Close() {}

// Kubelet is what a kubelet reports about its machine.
type Kubelet struct {
	Name, Version                            string
	OSImage, KernelVersion, ContainerRuntime string
	BootID, SystemUUID, MachineID            string
	Addresses                                []netip.Addr
	CPUs                                     int
	MemoryBytes                              int64
	// Labels and Taints count only when the kubelet creates its Node.
	Labels map[string]string
	Taints []corev1.Taint
	// ReadyAfter is how long the Node stays NotReady, even with a CNI.
	ReadyAfter time.Duration
}

// StartKubelet is a kubelet's start or restart, once it reaches an API server:
// it creates the Node if that is missing, and reports its status. The error is
// the refusal of a label that a kubelet may not give itself.
func (c *Cluster) StartKubelet(Kubelet) error { return errors.ErrUnsupported }

// ResumeKubelet notes a kubelet that was running already, after Import into a
// new Cluster. It does not create a missing Node.
func (c *Cluster) ResumeKubelet(Kubelet) {}

// StopKubelet silences a kubelet. Its Node looks as it did for noticedAfter,
// and then turns Unknown.
func (c *Cluster) StopKubelet(node string, noticedAfter time.Duration) {}

// Metadata is what Talos keeps on its own Node.
type Metadata struct {
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
	// Admin is set on control planes. A worker has only its kubelet's rights.
	Admin bool
}

// ApplyMetadata does what Talos's node controller does: it sets these, and
// drops what it set before. NodeRestriction refuses all of it or nothing.
func (c *Cluster) ApplyMetadata(node string, m Metadata) error { return errors.ErrUnsupported }

// StaticPod is a pod that a kubelet runs in kube-system from a file.
type StaticPod struct {
	// Name is the component, such as "kube-apiserver". The mirror pod is NAME-NODE.
	Name, Image string
	Annotations map[string]string
	Ready       bool
}

// SetStaticPods replaces a node's static pods. They have mirror pods while the
// kubelet runs and the Node exists.
func (c *Cluster) SetStaticPods(node string, pods []StaticPod) {}

// CreateMissing creates those objects of a YAML stream that do not exist yet,
// as Talos does with its bootstrap manifests.
func (c *Cluster) CreateMissing(manifests []byte) error { return errors.ErrUnsupported }

// Drained reports whether the node is cordoned and holds no evictable pod. A
// Node that does not exist is drained.
func (c *Cluster) Drained(node string) bool { return false }

// Drain is Talos's own cordon and drain. It keeps evicting until the node is
// drained or ctx ends; Talos ignores the error.
func (c *Cluster) Drain(ctx context.Context, node string) error { return errors.ErrUnsupported }

// Uncordon lifts a cordon that Drain set, as Talos does at boot, and no other.
func (c *Cluster) Uncordon(node string) {}

// NodeInfo sums up a Node.
type NodeInfo struct {
	Name, KubeletVersion string
	Ready, Cordoned      bool
}

// Nodes lists the Nodes by name.
func (c *Cluster) Nodes() []NodeInfo { return nil }

// Node looks up one Node.
func (c *Cluster) Node(name string) (NodeInfo, bool) { return NodeInfo{}, false }

// Revision grows with every write.
func (c *Cluster) Revision() uint64 { return 0 }

// Changed returns a channel that the next write closes.
func (c *Cluster) Changed() <-chan struct{} { return nil }

// Export returns every object.
func (c *Cluster) Export() ([]byte, error) { return nil, errors.ErrUnsupported }

// Import replaces every object with those of an Export. Kubelets keep running.
func (c *Cluster) Import(data []byte) error { return errors.ErrUnsupported }
