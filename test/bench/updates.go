package main

import (
	"context"
	"fmt"
	"time"
)

// The critical paths: the least time that any tool could take under the lab's
// benchmark profile and the safety rules.
const (
	// Download, import, boot, config, etcd, API server, Ready.
	smallPath = (10 + 2 + 8 + 3 + 3 + 8 + 12) * time.Second
	// Download, a host's ten imports, boot, config, Ready.
	largePath = (10 + 10*2 + 8 + 3 + 12) * time.Second
	// One pull, and then install, drain and restart for three control planes and
	// four rounds of workers.
	upgradePath = (4 + 7*(4+3+10)) * time.Second
)

func (b *bench) createSmall(ctx context.Context) error {
	s, err := b.open(ctx, spread(5), realistic)
	if err != nil {
		return err
	}
	defer s.close()
	c, _, err := s.up(ctx)
	if err != nil {
		return err
	}
	return b.addUpdate("Create 3 + 2 nodes on 3 hosts", c, smallPath, 1.10)
}

func (b *bench) createLarge(ctx context.Context) error {
	s, err := b.open(ctx, spread(100), realistic)
	if err != nil {
		return err
	}
	defer s.close()
	c, _, err := s.up(ctx)
	if err != nil {
		return err
	}
	if err := b.addUpdate("Create 3 + 97 nodes on 10 hosts", c, largePath, 1.25); err != nil {
		return err
	}
	b.addMemory("Memory of `deploy`, provider and engine, creating 100 nodes", c)
	return nil
}

func (b *bench) upgrade(ctx context.Context) error {
	cluster := shape{nodes: 23, hosts: 3, talos: oldTalos, busy: true}
	s, err := b.running(ctx, cluster)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.serve(ctx, realistic); err != nil {
		return err
	}
	cluster.talos = newTalos
	if err := s.write(cluster); err != nil {
		return err
	}
	c, after, err := s.up(ctx)
	if err != nil {
		return err
	}
	for _, vm := range after.VMs {
		if vm.Drains != 1 {
			return fmt.Errorf("%s was drained and restarted %d times, not once", vm.Name, vm.Drains)
		}
	}
	return b.addUpdate("Talos upgrade of 3 + 20 nodes, `max_unavailable: 5`", c, upgradePath, 1.10)
}

func (b *bench) addUpdate(measure string, c cost, criticalPath time.Duration, limit float64) error {
	if c.wall < criticalPath {
		return fmt.Errorf("it took %s, less than the critical path of %s: the lab or deploy has left a step out", c.wall, criticalPath)
	}
	ratio := c.wall.Seconds() / criticalPath.Seconds()
	b.add(row{
		measure: measure,
		figure:  fmt.Sprintf("%.1f s = %.2f x (%.1f s of CPU)", c.wall.Seconds(), ratio, c.cpu.Seconds()),
		target:  fmt.Sprintf("%.2f x %.0f s", limit, criticalPath.Seconds()),
		met:     ratio <= limit,
	})
	return nil
}

func (b *bench) addMemory(measure string, c cost) {
	if c.memory == 0 {
		say("Memory is measured only on Linux.")
		return
	}
	b.add(row{measure, fmt.Sprintf("%.0f MB", c.megabytes()), "500 MB", c.megabytes() <= 500})
}
