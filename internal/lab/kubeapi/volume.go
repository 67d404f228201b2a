package kubeapi

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const defaultDriver = "csi.lab.invalid"

func (c *Cluster) addClaims(pod *corev1.Pod, templates []corev1.PersistentVolumeClaim) {
	for _, template := range templates {
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: template.Name + "-" + pod.Name},
			Spec:       *template.Spec.DeepCopy(),
		}
		if c.objects[claims][keyOf(claim)] == nil {
			c.add(claims, claim)
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
	}
}

// syncClaim binds every claim, to a new CSI volume unless it names one.
func (c *Cluster) syncClaim(claim *corev1.PersistentVolumeClaim) {
	if claim.Status.Phase == corev1.ClaimBound {
		return
	}
	name := claim.Spec.VolumeName
	if name == "" {
		name = "pvc-" + string(claim.UID)
		source := &corev1.CSIPersistentVolumeSource{Driver: defaultDriver, VolumeHandle: name}
		if className := claim.Spec.StorageClassName; className != nil {
			if class, ok := get[*storagev1.StorageClass](c, classes, "", *className); ok {
				source.Driver = class.Provisioner
			}
		}
		c.add(volumes, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.PersistentVolumeSpec{
				Capacity:               claim.Spec.Resources.Requests,
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: source},
			},
			Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		})
	}
	edit(c, claims, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeName, claim.Status.Phase = name, corev1.ClaimBound
	})
	c.wakeAll(pods)
}

func (c *Cluster) volumesOf(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			if claim, ok := get[*corev1.PersistentVolumeClaim](c, claims, pod.Namespace, source.ClaimName); ok {
				names = append(names, claim.Spec.VolumeName)
			}
		}
	}
	return names
}

func (c *Cluster) attachmentsOn(node string) map[string]*storagev1.VolumeAttachment {
	byVolume := map[string]*storagev1.VolumeAttachment{}
	for _, obj := range c.objects[attachments] {
		if a := obj.(*storagev1.VolumeAttachment); a.Spec.NodeName == node && a.Spec.Source.PersistentVolumeName != nil {
			byVolume[*a.Spec.Source.PersistentVolumeName] = a
		}
	}
	return byVolume
}

func (c *Cluster) attachedTo(node string) []corev1.AttachedVolume {
	var names []string
	for volume, a := range c.attachmentsOn(node) {
		names = append(names, "kubernetes.io/csi/"+a.Spec.Attacher+"^"+volume)
	}
	slices.Sort(names)
	var attached []corev1.AttachedVolume
	for _, name := range names {
		attached = append(attached, corev1.AttachedVolume{Name: corev1.UniqueVolumeName(name)})
	}
	return attached
}

func (c *Cluster) attachVolumes(pod *corev1.Pod) {
	node := pod.Spec.NodeName
	for _, name := range c.volumesOf(pod) {
		volume, ok := get[*corev1.PersistentVolume](c, volumes, "", name)
		if !ok || volume.Spec.CSI == nil || c.attachmentsOn(node)[name] != nil {
			continue
		}
		c.add(attachments, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: "csi-" + hash(name, node)},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: volume.Spec.CSI.Driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name},
			},
			Status: storagev1.VolumeAttachmentStatus{Attached: true},
		})
	}
}

// releaseVolumes detaches the volumes of a pod that has gone, unless another
// pod on its node uses them.
func (c *Cluster) releaseVolumes(gone *corev1.Pod) {
	node := gone.Spec.NodeName
	for _, name := range c.volumesOf(gone) {
		c.after(c.options.VolumeDetach, func() {
			used := slices.ContainsFunc(c.pods(node), func(pod *corev1.Pod) bool { return slices.Contains(c.volumesOf(pod), name) })
			if attachment := c.attachmentsOn(node)[name]; attachment != nil && !used {
				c.remove(attachments, attachment)
			}
		})
	}
}
