package doctor

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Privilege is a set of Proxmox privileges, and when talosve needs it.
type Privilege struct {
	// Role is the name that doctor's fixes give to a role with these privileges.
	Role string
	// Path is where they are granted. A word in capitals stands for a name.
	Path  string
	Names []string
	For   string
}

var (
	toWatch = Privilege{"TalosveVMs", "/vms", []string{"VM.Audit", "VM.PowerMgmt"}, "seeing, starting and stopping guests"}
	toBuild = Privilege{"TalosveVMs", "/vms", []string{
		"VM.Allocate", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Cloudinit", "VM.Config.Disk",
		"VM.Config.HWType", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options",
	}, "creating, changing and deleting guests"}
	toAskAgent     = Privilege{"TalosveVMs", "/vms", []string{"VM.GuestAgent.Audit"}, "nodes on DHCP, on Proxmox 9"}
	toAskOldAgent  = Privilege{"TalosveVMs", "/vms", []string{"VM.Monitor"}, "nodes on DHCP, on Proxmox 8"}
	toClone        = Privilege{"TalosveVMs", "/vms", []string{"VM.Clone"}, "a template, or a VM's disk as the image"}
	toMigrate      = Privilege{"TalosveVMs", "/vms", []string{"VM.Migrate"}, "a changed pve_node, or a template on another host"}
	toPool         = Privilege{"TalosvePool", "/pool/POOL", []string{"Pool.Allocate", "Pool.Audit"}, "the cluster's pool"}
	toStore        = Privilege{"TalosveDisks", "/storage/STORAGE", []string{"Datastore.AllocateSpace", "Datastore.Audit"}, "disks, and the images that they are made from"}
	toKeepImages   = Privilege{"TalosveImages", "/storage/STORAGE", []string{"Datastore.AllocateTemplate"}, "downloads, on the image datastore"}
	toDeleteImages = Privilege{"TalosveImages", "/storage/STORAGE", []string{"Datastore.Allocate"}, "deleting images on destroy"}
	toSeeHosts     = Privilege{"TalosveHosts", "/nodes", []string{"Sys.Audit"}, "the hosts' free memory and tasks"}
	toDownload     = Privilege{"TalosveHosts", "/nodes", []string{"Sys.AccessNetwork"}, "downloading Talos images"}
	toMakeBridges  = Privilege{"TalosveHosts", "/nodes", []string{"Sys.Modify"}, "the bridge of a private network"}
	toAttach       = Privilege{"TalosveNetwork", "/sdn/zones/ZONE/BRIDGE", []string{"SDN.Use"}, "every NIC; a host bridge is in the zone localnetwork"}
	toPassThrough  = Privilege{"TalosveDevices", "/mapping/pci/MAPPING", []string{"Mapping.Use"}, "PCI devices"}
	toOrderStartup = Privilege{"TalosveStartup", "/", []string{"Sys.Modify"}, "startup"}
)

// Privileges lists all that any values can need.
func Privileges() []Privilege {
	return []Privilege{
		toWatch, toBuild, toAskAgent, toAskOldAgent, toClone, toMigrate, toPool, toStore, toKeepImages,
		toDeleteImages, toSeeHosts, toDownload, toMakeBridges, toAttach, toPassThrough, toOrderStartup,
	}
}

// need is one privilege on one path.
type need struct {
	role, path, name string
	// grantAt is path, or a parent that covers it.
	grantAt string
}

// needs holds what these values need, in order, and whether the next change
// fails without it.
type needs struct {
	order []need
	fatal map[need]bool
}

// add takes the names that complete the privilege's path.
func (n *needs) add(fatal bool, p Privilege, names ...string) {
	base := p.Path
	for base != "/" && path.Base(base) == strings.ToUpper(path.Base(base)) {
		base = path.Dir(base)
	}
	at := path.Join(append([]string{base}, names...)...)
	grantAt := p.Path
	if base != p.Path {
		grantAt = at
	}
	for _, name := range p.Names {
		key := need{role: p.Role, path: at, name: name, grantAt: grantAt}
		if _, known := n.fatal[key]; !known {
			n.order = append(n.order, key)
		}
		n.fatal[key] = n.fatal[key] || fatal
	}
}

func (e *exam) needs() needs {
	n := needs{fatal: map[need]bool{}}
	images := e.Cluster.Proxmox.ImageDatastore
	for _, g := range e.guests {
		n.add(true, toWatch)
		n.add(g.isNew, toBuild)
		n.add(g.isNew, toPool, e.Cluster.Pool())
		for _, disk := range g.disks {
			n.add(g.isNew, toStore, disk.storage)
		}
		for _, link := range g.links {
			n.add(g.isNew, toAttach, e.segment(link.Bridge, link.VLAN)...)
		}
		if g.isNew && g.downloads() {
			n.add(true, toStore, images)
			n.add(true, toKeepImages, images)
		}
		if g.node != nil {
			e.addVMNeeds(&n, g)
		}
	}
	for _, host := range e.bridgeHosts() {
		if _, exists := e.networks[host].Interface(e.Cluster.Network.Bridge); !exists {
			n.add(true, toMakeBridges, host)
		}
	}
	return n
}

func (e *exam) addVMNeeds(n *needs, g guest) {
	vm := g.node.VM
	if !g.node.Address.IsValid() {
		agent := toAskAgent
		if e.version.Major < 9 {
			agent = toAskOldAgent
		}
		n.add(g.isNew, agent)
	}
	if g.moves {
		n.add(true, toMigrate)
	}
	if vm.Startup != "" {
		n.add(g.isNew, toOrderStartup)
	}
	for _, device := range vm.PCI {
		n.add(g.isNew, toPassThrough, device.Mapping)
	}
	if !g.isNew {
		return
	}
	if storage, name, ok := strings.Cut(g.node.Image.Volume, ":"); ok {
		if n.add(true, toStore, storage); !strings.HasPrefix(name, "import/") {
			n.add(true, toClone)
		}
	}
	// Proxmox takes these two on / in place of Sys.AccessNetwork.
	mayDownload := e.permissions.Has("/", "Sys.Audit") && e.permissions.Has("/", "Sys.Modify")
	for _, host := range g.hosts {
		n.add(false, toSeeHosts, host)
		if g.downloads() && !mayDownload {
			n.add(true, toDownload, host)
		}
		if vm.Template == "" {
			continue
		}
		n.add(true, toClone)
		if template, err := e.inventory.Template(vm.Template, host); err == nil && template.Host != host {
			n.add(true, toMigrate)
		}
	}
	if g.downloads() {
		n.add(false, toDeleteImages, e.Cluster.Proxmox.ImageDatastore)
	}
}

// segment is the path of a bridge and VLAN below /sdn/zones.
func (e *exam) segment(bridge string, vlan int) []string {
	names := []string{"localnetwork", bridge}
	if zone, ok := e.vnets[bridge]; ok {
		names[0] = zone
	}
	if vlan != 0 {
		names = append(names, strconv.Itoa(vlan))
	}
	return names
}

func (e *exam) checkPrivileges(ctx context.Context) {
	all := e.needs()
	lacks := func(n need) bool { return !e.permissions.Has(n.path, n.name) }
	missing := slices.DeleteFunc(all.order, func(n need) bool { return !lacks(n) })
	e.confirm(ctx, missing)

	type grant struct{ role, at string }
	var grants []grant
	names, fatal := map[grant][]string{}, map[grant]bool{}
	for _, n := range missing {
		g := grant{n.role, n.grantAt}
		if !lacks(n) {
			continue
		}
		if names[g] == nil {
			grants = append(grants, g)
		}
		if !slices.Contains(names[g], n.name) {
			names[g] = append(names[g], n.name)
		}
		// Rights on the pool reach its guests, though not in every check.
		viaPool := n.path == toBuild.Path && e.permissions.Has("/pool/"+e.Cluster.Pool(), n.name)
		fatal[g] = fatal[g] || all.fatal[n] && !viaPool
	}
	for _, g := range grants {
		slices.Sort(names[g])
		e.report(fatal[g], e.grant(g.role, g.at, names[g]), "%s lacks %s on %s", e.client.Identity(), list(names[g]), g.at)
	}
}

// confirm asks about each path that seems to lack something, since the overview
// lists only paths with an ACL of their own.
func (e *exam) confirm(ctx context.Context, missing []need) {
	var group sync.WaitGroup
	asked := map[string]bool{}
	for _, n := range missing {
		if asked[n.path] {
			continue
		}
		asked[n.path] = true
		group.Go(func() {
			exact, err := e.client.Permissions(ctx, n.path)
			e.mu.Lock()
			defer e.mu.Unlock()
			if err == nil && len(exact[n.path]) > 0 && e.permissions != nil {
				e.permissions[n.path] = exact[n.path]
			}
		})
	}
	group.Wait()
}

// grant names the user as well as the token: a token with privilege separation
// gets only what both have.
func (e *exam) grant(role, at string, names []string) string {
	privileges := strings.Join(names, ",")
	identity := e.client.Identity()
	user, _, isToken := strings.Cut(identity, "!")
	acl := []string{"pveum", "acl", "modify", at, "--roles", role, "--users", user}
	if isToken {
		acl = append(acl, "--tokens", identity)
	}
	if at == "/" {
		acl = append(acl, "--propagate", "0")
	}
	return lines(
		command("pveum", "role", "add", role, "--privs", privileges)+" 2>/dev/null || "+
			command("pveum", "role", "modify", role, "--append", "1", "--privs", privileges),
		command(acl...),
	)
}
