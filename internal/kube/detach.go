package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talosve/talosve/internal/wait"
)

// WaitForDetach waits until a drained node has let go of its volumes, apart
// from those of DaemonSet pods, which a drain leaves running.
func (c *Client) WaitForDetach(ctx context.Context, node string, timeout time.Duration) error {
	return wait.Until(ctx, timeout, "the volumes of node "+node+" to detach", func(ctx context.Context) error {
		attached, err := c.attachedTo(ctx, node)
		if err != nil || len(attached) == 0 {
			return err
		}
		staying, err := c.daemonSetVolumes(ctx, node)
		if err != nil {
			return err
		}
		attached = slices.DeleteFunc(attached, func(volume string) bool { return slices.Contains(staying, volume) })
		if len(attached) > 0 {
			return fmt.Errorf("still attached: %s", strings.Join(attached, ", "))
		}
		return nil
	})
}

func (c *Client) attachedTo(ctx context.Context, node string) (volumes []string, _ error) {
	attachments, err := c.typed.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, attachment := range attachments.Items {
		if attachment.Spec.NodeName != node {
			continue
		}
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
			volumes = append(volumes, *name)
		} else {
			volumes = append(volumes, attachment.Name)
		}
	}
	if len(volumes) > 0 {
		return volumes, nil
	}
	// Volumes of the built-in drivers show only on the Node.
	object, err := c.typed.CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	for _, volume := range object.Status.VolumesAttached {
		volumes = append(volumes, string(volume.Name))
	}
	return volumes, nil
}

func (c *Client) daemonSetVolumes(ctx context.Context, node string) (volumes []string, _ error) {
	pods, err := c.podsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(&pod); owner == nil || owner.Kind != "DaemonSet" {
			continue
		}
		for _, volume := range pod.Spec.Volumes {
			var name string
			switch {
			case volume.PersistentVolumeClaim != nil:
				name = volume.PersistentVolumeClaim.ClaimName
			case volume.Ephemeral != nil:
				name = pod.Name + "-" + volume.Name
			default:
				continue
			}
			claim, err := c.typed.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				volumes = append(volumes, claim.Spec.VolumeName)
			} else if ignoreNotFound(err) != nil {
				return nil, err
			}
		}
	}
	return volumes, nil
}
