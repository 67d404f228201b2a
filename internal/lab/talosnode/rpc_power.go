package talosnode

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

func (machineService) Reboot(ctx context.Context, _ *machineapi.RebootRequest) (*machineapi.RebootResponse, error) {
	return &machineapi.RebootResponse{Messages: []*machineapi.Reboot{{ActorId: uuid.NewString()}}},
		requestOf(ctx).do(func(m *Machine) error {
			m.begin(sequence{Stage: runtime.MachineStageRebooting})
			return nil
		})
}

func (machineService) Shutdown(ctx context.Context, in *machineapi.ShutdownRequest) (*machineapi.ShutdownResponse, error) {
	return &machineapi.ShutdownResponse{Messages: []*machineapi.Shutdown{{ActorId: uuid.NewString()}}},
		requestOf(ctx).do(func(m *Machine) error {
			m.launch(sequence{Stage: runtime.MachineStageShuttingDown, Drain: !in.GetForce(), PowerOff: true})
			m.fleet.announce()
			return nil
		})
}

func (machineService) Rollback(ctx context.Context, _ *machineapi.RollbackRequest) (*machineapi.RollbackResponse, error) {
	return &machineapi.RollbackResponse{Messages: []*machineapi.Rollback{{}}},
		requestOf(ctx).do(func(m *Machine) error {
			if m.Disk.Previous == nil {
				return errors.New("cannot rollback: previous version not found")
			}
			m.Disk.Image, m.Disk.Previous, m.Disk.Untried = m.Disk.Previous, m.Disk.Image, false
			m.launch(sequence{Stage: runtime.MachineStageRebooting})
			m.fleet.announce()
			return nil
		})
}

// Reset refuses bad input and nothing else: it does not look at the quorum.
func (machineService) Reset(ctx context.Context, in *machineapi.ResetRequest) (*machineapi.ResetResponse, error) {
	return &machineapi.ResetResponse{Messages: []*machineapi.Reset{{ActorId: uuid.NewString()}}},
		requestOf(ctx).do(func(m *Machine) error {
			if err := m.checkUserDisks(in); err != nil {
				return err
			}
			w, err := wipeOf(in)
			if err != nil {
				return err
			}
			m.begin(sequence{
				Stage: runtime.MachineStageResetting, Wipe: w, PowerOff: !in.GetReboot(),
				Drain: in.GetGraceful(), LeaveEtcd: in.GetGraceful() && m.controlPlane(),
			})
			return nil
		})
}

func (m *Machine) checkUserDisks(in *machineapi.ResetRequest) error {
	for _, device := range in.GetUserDisksToWipe() {
		switch disk, found := m.findDisk(device); {
		case in.GetMode() == machineapi.ResetRequest_SYSTEM_DISK:
			return errors.New("reset failed: invalid input, wipe mode SYSTEM_DISK doesn't support UserDisksToWipe parameter")
		case !found:
			return fmt.Errorf("reset user disk failed: device %s wasn't found", device)
		case disk == m.Hardware.Disks[0]:
			return fmt.Errorf("reset user disk failed: device %s is the system disk", device)
		}
	}
	return nil
}

func wipeOf(in *machineapi.ResetRequest) (wipe, error) {
	userDisksOnly := in.GetMode() == machineapi.ResetRequest_USER_DISKS
	w := wipe{Disk: !userDisksOnly && len(in.GetSystemPartitionsToWipe()) == 0}
	for _, partition := range in.GetSystemPartitionsToWipe() {
		switch label := partition.GetLabel(); {
		case userDisksOnly:
			return w, errors.New("reset failed: invalid input, wipe mode USER_DISKS doesn't support SystemPartitionsToWipe parameter")
		case label == constants.StatePartitionLabel:
			w.State = partition.GetWipe()
		case label == constants.EphemeralPartitionLabel:
			w.Ephemeral = partition.GetWipe()
		case label != constants.MetaPartitionLabel:
			return w, fmt.Errorf("failed to get volume status with label %q: resource doesn't exist", label)
		}
	}
	return w, nil
}
