package imagefactory

import (
	"slices"
	"strings"
)

const officialPrefix = "siderolabs/"

// extensions are offered for every version, where the real list differs by version.
var extensions = strings.Fields(`
	amazon-ena amd-ucode amdgpu binfmt-misc bird2 bnx2-bnx2x btrfs chelsio-drivers chelsio-firmware cloudflared crun
	ctr drbd dvb-cx23885 ecr-credential-provider fuse3 gasket-driver glibc gvisor gvisor-debug hailort
	hello-world-service i915 intel-ice-firmware intel-npu intel-ucode iscsi-tools kata-containers lldpd mdadm mei
	mellanox-mstflint metal-agent multipath-tools nebula netbird newt nfs-utils nfsd nfsrahead
	nonfree-kmod-nvidia-lts nonfree-kmod-nvidia-production nut-client nvidia-container-toolkit-lts
	nvidia-container-toolkit-production nvidia-fabricmanager-lts nvidia-fabricmanager-production
	nvidia-open-gpu-kernel-modules-lts nvidia-open-gpu-kernel-modules-production nvme-cli panfrost qemu-guest-agent
	qlogic-firmware realtek-firmware revpi-firmware spin stargz-snapshotter tailscale tenstorrent thunderbolt
	trident-iscsi-tools uinput usb-audio-drivers usb-modem-drivers util-linux-tools v4l-uvc-drivers vc4
	vmtoolsd-guest-agent wasmedge xdma-driver xe xen-guest-agent youki zerotier zfs`)

// oldNames still build, but are not listed.
var oldNames = []string{"i915-ucode", "amdgpu-firmware", "xe-guest-utilities"}

var platforms = strings.Fields(`
	akamai aws azure cloudstack digital-ocean equinixMetal exoscale gcp hcloud metal nocloud opennebula openstack
	oracle scaleway upcloud vmware vultr`)

func available(extension string) bool {
	name, official := strings.CutPrefix(extension, officialPrefix)
	return official && (slices.Contains(extensions, name) || slices.Contains(oldNames, name))
}
