package pve

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/talosve/talosve/internal/lab/imagefactory"
)

// This file is what the data centre's owner does. The referee judges none of it.

func (s *Server) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.config.World.Changed()
}

// ByHand makes an API call as root@pam and waits for its task. It counts as no
// request, meets no fault and breaks no rule.
func (s *Server) ByHand(method, path string, params url.Values) error {
	c := &call{method: method, path: path, params: url.Values{}, user: root, byHand: true, envelope: object{}}
	maps.Copy(c.params, params)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.dispatch(c); err != nil || c.task == nil {
		return err
	}
	s.unlocked(func() { <-c.task.done })
	if !c.task.succeeded() {
		return fail("%s", c.task.Exit)
	}
	return nil
}

// SetAccount adds or replaces a user (name@realm) or a token (name@realm!id).
// An empty secret removes it.
func (s *Server) SetAccount(id, secret string, acl ACL) {
	s.edit(func() {
		if s.state.Accounts[id] = (&account{Secret: secret, ACL: acl}); secret == "" {
			delete(s.state.Accounts, id)
		}
	})
}

// SetName names the cluster.
func (s *Server) SetName(name string) { s.edit(func() { s.state.Name = name }) }

// SetHost adds a host or resizes it.
func (s *Server) SetHost(name string, cores, memoryMiB int) {
	s.edit(func() {
		if s.state.Hosts[name] == nil {
			s.state.Hosts[name] = &host{Name: name, Interfaces: interfaces{}}
		}
		s.state.Hosts[name].Cores, s.state.Hosts[name].MemoryMiB = cores, memoryMiB
	})
}

// SetStorage adds a storage or changes it.
func (s *Server) SetStorage(wanted Storage) {
	s.edit(func() {
		if s.state.Storages[wanted.Name] == nil {
			s.state.Storages[wanted.Name] = &storage{Volumes: map[string]map[string]*volume{}}
		}
		s.state.Storages[wanted.Name].Storage = wanted
	})
}

// SetMapping adds or removes a PCI mapping that has a device on every host.
func (s *Server) SetMapping(name string, present bool) {
	s.edit(func() {
		if s.state.Mappings[name] = true; !present {
			delete(s.state.Mappings, name)
		}
	})
}

func (s *Server) editInterfaces(hostName string, change func(interfaces)) {
	s.edit(func() {
		for _, h := range s.state.Hosts {
			if oneOf(hostName, "", h.Name) {
				if change(h.Interfaces); h.Staged != nil {
					change(h.Staged)
				}
				s.replugAll(h)
			}
		}
	})
}

// AddPort gives a host, or for "" every host, an unused NIC.
func (s *Server) AddPort(host, name string) {
	s.editInterfaces(host, func(file interfaces) {
		if _, exists := file[name]; !exists {
			file[name] = link{Options: map[string]string{"type": "eth"}, Foreign: true}
		}
	})
}

// AddBridge gives a host, or for "" every host, a bridge with a NIC of its own.
func (s *Server) AddBridge(host, name string) {
	s.editInterfaces(host, func(file interfaces) {
		if _, exists := file[name]; exists {
			return
		}
		n := 0
		for file[fmt.Sprintf("enp%ds0", 100+n)].Options != nil {
			n++
		}
		port := fmt.Sprintf("enp%ds0", 100+n)
		file[port] = link{Options: map[string]string{"type": "eth", "autostart": "1"}, Foreign: true}
		file[name] = link{Foreign: true, Options: map[string]string{
			"type": "bridge", "autostart": "1", "bridge_ports": port, "bridge_vlan_aware": "1", "bridge_vids": "2-4094",
		}}
	})
}

// RemoveBridge takes a bridge from a host, or for "" from every host.
func (s *Server) RemoveBridge(host, name string) {
	s.editInterfaces(host, func(file interfaces) { delete(file, name) })
}

// AddImage puts someone else's Talos image, such as local:import/talos.qcow2, on a host.
func (s *Server) AddImage(host, id string, disk imagefactory.Disk) (err error) {
	s.edit(func() {
		var st *storage
		if st, err = s.storage(storageOf(id)); err != nil {
			return
		}
		content, _, inFolder := strings.Cut(strings.TrimPrefix(id, st.Name+":"), "/")
		if !inFolder || number(content) != 0 {
			content = "images"
		}
		st.on(host)[id] = &volume{ID: id, Content: content, Bytes: imageBytes, Talos: &disk, Foreign: true}
	})
	return err
}

// ForeignVM is a VM that belongs to someone else. It is stopped, and has one disk.
type ForeignVM struct {
	// ID is the first free one from 9000 unless set.
	ID            int
	Name, Host    string
	Storage, Pool string
	// Talos is what its disk boots, if anything.
	Talos *imagefactory.Disk
	// Config has further settings as Proxmox stores them, such as template and tags.
	Config map[string]string
}

// AddForeignVM returns the VM's id. Any change to it by a client is a violation.
func (s *Server) AddForeignVM(vm ForeignVM) (id int, err error) {
	s.edit(func() {
		id = cmp.Or(vm.ID, s.freeID(9000))
		st := s.state.Storages[cmp.Or(vm.Storage, "local-lvm")]
		if s.state.Guests[id] != nil || s.state.Hosts[vm.Host] == nil || st == nil {
			err = fmt.Errorf("VM %d exists already, or the lab lacks its host or storage", id)
			return
		}
		g := &guest{ID: id, Host: vm.Host, Pool: vm.Pool, Foreign: true}
		disk := &volume{Content: "images", Bytes: imageBytes, Talos: vm.Talos, Foreign: true}
		if err = s.allocate(st, g, disk, false); err != nil {
			return
		}
		g.Config = map[string]string{
			"name": vm.Name, "cpu": "x86-64-v2-AES", "cores": "2", "memory": "2048", "ostype": "l26",
			"scsihw": "virtio-scsi-pci", "scsi0": disk.ID + ",size=" + formatSize(disk.Bytes), "boot": "order=scsi0",
			"net0": "virtio=" + s.newMAC() + ",bridge=vmbr0", "smbios1": fmt.Sprintf("uuid=00000000-0000-4000-8000-%012d", id),
		}
		maps.Copy(g.Config, vm.Config)
		s.state.Guests[id] = g
	})
	return id, err
}

// AttachForeignDisk plugs someone else's disk into a VM, next to its boot disk,
// and returns the slot. A CSI driver's disk is owned by another id, such as
// 9999; one that the VM itself owns is deleted with it.
func (s *Server) AttachForeignDisk(id, owner int) (slot string, err error) {
	s.edit(func() {
		var boot *volume
		g := s.state.Guests[id]
		if g != nil {
			_, boot = s.bootDisk(g)
		}
		if boot == nil {
			err = fmt.Errorf("the lab has no Talos VM %d", id)
			return
		}
		disk := &volume{Content: "images", Bytes: gib, Foreign: true}
		if err = s.allocate(s.state.Storages[storageOf(boot.ID)], &guest{ID: owner, Host: g.Host}, disk, false); err != nil {
			return
		}
		for n := 1; slot == "" || g.future()[slot] != ""; n++ {
			slot = fmt.Sprint("scsi", n)
		}
		g.Config[slot] = disk.ID + ",backup=0,size=1G"
		s.replug(g)
	})
	return slot, err
}

// SetHostDown takes a host down, with its guests, or brings it back with those
// that start on boot. It reports whether there is such a host.
func (s *Server) SetHostDown(name string, down bool) (found bool) {
	s.edit(func() {
		h := s.state.Hosts[name]
		if found = h != nil; !found || h.Down == down {
			return
		}
		h.Down = down
		guests := slices.DeleteFunc(sorted(s.state.Guests), func(g *guest) bool { return g.Host != name })
		for _, g := range guests {
			if down {
				s.powerOff(g, true)
				s.recoverElsewhere(g)
			} else if g.HA == "started" || (!g.managed() && g.Config["onboot"] == "1") {
				_ = s.powerOn(g) // one that cannot start stays off
			}
		}
	})
	return found
}

// Crash cuts a guest's power as a fault would.
func (s *Server) Crash(id int) {
	s.edit(func() {
		if g := s.state.Guests[id]; g != nil {
			s.powerOff(g, true)
		}
	})
}
