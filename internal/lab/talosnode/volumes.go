package talosnode

import (
	"cmp"
	"path"
	"slices"
	"strings"

	blockpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/block"
	"github.com/siderolabs/talos/pkg/machinery/cel"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config"
	configs "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/proto"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"

	"github.com/talosve/talosve/internal/lab/sim"
)

// volume is a user volume. It has no Device while no disk suits it.
type volume struct {
	Name   string `json:"name"`
	Device string `json:"device,omitempty"`
	Bytes  uint64 `json:"bytes,omitempty"`
	Ready  bool   `json:"ready,omitempty"`
}

func (v volume) mountPoint() string { return path.Join(constants.UserVolumeMountPoint, v.Name) }

// provision finds room for each user volume. One that has its place keeps it.
func (m *Machine) provision(cfg config.Provider) []volume {
	free := map[string]uint64{}
	for _, disk := range m.Hardware.Disks[min(1, len(m.Hardware.Disks)):] {
		free[disk.Device] = disk.Bytes
	}
	for _, legacy := range cfg.Machine().Disks() {
		if disk, ok := m.findDisk(legacy.Device()); ok {
			delete(free, disk.Device)
		}
	}
	docs := cfg.UserVolumeConfigs()
	volumes := make([]volume, len(docs))
	for i, doc := range docs {
		volumes[i].Name = doc.Name()
		at := slices.IndexFunc(m.Session.Volumes, func(v volume) bool { return v.Name == doc.Name() })
		if at >= 0 && m.Session.Volumes[at].Ready && free[m.Session.Volumes[at].Device] >= m.Session.Volumes[at].Bytes {
			volumes[i] = m.Session.Volumes[at]
			free[volumes[i].Device] -= volumes[i].Bytes
		}
	}
	for i, doc := range docs {
		if !volumes[i].Ready {
			volumes[i] = m.place(doc, free)
		}
	}
	return volumes
}

func (m *Machine) place(doc configs.UserVolumeConfig, free map[string]uint64) volume {
	if doc.Type().ValueOr(block.VolumeTypePartition) == block.VolumeTypeDirectory {
		return volume{Name: doc.Name(), Ready: true}
	}
	if selector, ok := doc.Provisioning().DiskSelector().Get(); ok {
		for _, disk := range m.matchDisks(selector) {
			room := free[disk.Device]
			if room > 0 && room >= doc.Provisioning().MinSize().ValueOrZero() {
				size := min(room, cmp.Or(doc.Provisioning().MaxSize().ValueOrZero(), room))
				free[disk.Device] -= size
				return volume{Name: doc.Name(), Device: disk.Device, Bytes: size, Ready: true}
			}
		}
	}
	return volume{Name: doc.Name()}
}

func (m *Machine) matchDisks(selector cel.Expression) []sim.Disk {
	var matched []sim.Disk
	for i, disk := range m.Hardware.Disks {
		var spec blockpb.DiskSpec
		if proto.ResourceSpecToProto(diskResource(disk), &spec) != nil {
			continue
		}
		if ok, err := selector.EvalBool(celenv.DiskLocator(), map[string]any{"disk": &spec, "system_disk": i == 0}); err == nil && ok {
			matched = append(matched, disk)
		}
	}
	return matched
}

// findDisk takes a device or one of its links in /dev/disk.
func (m *Machine) findDisk(device string) (sim.Disk, bool) {
	for _, disk := range m.Hardware.Disks {
		if disk.Device == device || slices.Contains(diskResource(disk).TypedSpec().Symlinks, device) {
			return disk, true
		}
	}
	return sim.Disk{}, false
}

// diskResource describes a QEMU disk. A SCSI disk's serial number is not in
// sysfs, so only udev's links can be relied on to have it.
func diskResource(disk sim.Disk) *block.Disk {
	r := block.NewDisk(block.NamespaceName, path.Base(disk.Device))
	spec := r.TypedSpec()
	*spec = block.DiskSpec{DevPath: disk.Device, IOSize: 512, SectorSize: 512, Transport: "virtio", SubSystem: "/sys/class/block"}
	spec.SetSize(disk.Bytes)
	link := func(prefix, id string) {
		if id != "" {
			spec.Symlinks = append(spec.Symlinks, "/dev/disk/by-id/"+prefix+id)
		}
	}
	if strings.HasPrefix(disk.Device, "/dev/vd") {
		spec.Serial = disk.Serial
		link("virtio-", disk.Serial)
		return r
	}
	spec.Model = "QEMU HARDDISK"
	link("scsi-0QEMU_QEMU_HARDDISK_", disk.Serial)
	if wwn := strings.ToLower(strings.TrimPrefix(disk.WWN, "0x")); wwn != "" {
		spec.WWID = "naa." + wwn
		link("scsi-3", wwn)
		link("wwn-0x", wwn)
	}
	return r
}
