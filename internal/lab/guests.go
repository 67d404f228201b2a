package lab

import (
	"sync"

	"github.com/talosve/talosve/internal/lab/sim"
)

// idleGuests are containers that hold their addresses and serve nothing.
type idleGuests struct {
	world *sim.World

	mu   sync.Mutex
	held map[string][]*sim.Address
}

func newGuests(world *sim.World) sim.Guests {
	return &idleGuests{world: world, held: map[string][]*sim.Address{}}
}

func (g *idleGuests) Start(c sim.Container) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, nic := range c.NICs {
		if nic.Address.IsValid() {
			claim := sim.Claim{Segment: nic.Segment, Addr: nic.Address.Addr(), Owner: c.Hostname}
			g.held[c.ID] = append(g.held[c.ID], g.world.Net.Claim(claim))
		}
	}
}

func (g *idleGuests) Replug(c sim.Container) {
	g.Stop(c.ID)
	g.Start(c)
}

func (g *idleGuests) Stop(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, address := range g.held[id] {
		address.Release()
	}
	delete(g.held, id)
}

func (*idleGuests) Destroy(string)        {}
func (*idleGuests) Save() ([]byte, error) { return []byte("{}"), nil }
func (*idleGuests) Load([]byte) error     { return nil }
func (*idleGuests) Close()                {}
