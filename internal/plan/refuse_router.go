package plan

import "slices"

// refuseBlindUpgrades is for a plan that was made with the nodes out of sight,
// behind a router that the update has yet to start, move or build.
func (d *decision) refuseBlindUpgrades() {
	if d.world.RouterErr == nil || !d.world.Established {
		return
	}
	d.warnf("the nodes could not be looked at, so this plan may lack changes to them; `up` makes those once the router answers")
	upgrades := func(m Member) bool {
		was := d.previousNode(m.Name)
		return was != nil && was.TalosVersion != m.TalosVersion
	}
	if d.previous.Cluster.WithDefaults().KubernetesVersion != d.Cluster.KubernetesVersion || slices.ContainsFunc(d.Members(), upgrades) {
		d.refuse("a change of version cannot be checked while %v. Put the versions back, run `deploy up` for the router, then change them", d.world.RouterErr)
	}
}
