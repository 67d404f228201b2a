package talos

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
)

// Maintenance is a machine that waits for its first config.
type Maintenance struct {
	client  *Client
	address netip.Addr
}

// Maintenance returns the machine at address. Its calls fail with
// ErrConfigured once it is a node of this cluster, and ErrForeign of another.
func (c *Client) Maintenance(address netip.Addr) *Maintenance {
	return &Maintenance{client: c, address: address}
}

// UUID returns the machine's SMBIOS UUID, in lower case.
func (m *Maintenance) UUID(ctx context.Context) (uuid string, err error) {
	err = m.call(ctx, "reading the UUID", func(l *link) (err error) {
		uuid, err = l.uuid(ctx)
		return err
	})
	return uuid, err
}

// Apply hands the machine its config, once it has shown wantUUID on the same
// connection. That catches a mixed-up address; it is not authentication, which
// maintenance mode does not have. An empty wantUUID accepts any machine.
func (m *Maintenance) Apply(ctx context.Context, config []byte, wantUUID string) error {
	return m.call(ctx, "applying the first config", func(l *link) error {
		if wantUUID != "" {
			switch uuid, err := l.uuid(ctx); {
			case err != nil:
				return err
			case uuid == "":
				return fmt.Errorf("%w: it reports no UUID", ErrNotYet)
			case !strings.EqualFold(uuid, wantUUID):
				return fmt.Errorf("%w: its UUID is %q, not %q", ErrWrongMachine, uuid, wantUUID)
			}
		}
		// AUTO is the one mode that every version takes here.
		return l.apply(ctx, config, machine.ApplyConfigurationRequest_AUTO)
	})
}

func (m *Maintenance) call(ctx context.Context, what string, call func(*link) error) error {
	// A connection of its own: a kept one may be from before a wipe.
	l, err := m.client.connect(ctx, m.address)
	if err != nil {
		return describe(what, m.address, err)
	}
	defer l.release()
	if !l.maintenance {
		return describe(what, m.address, ErrConfigured)
	}
	return describe(what, m.address, call(l))
}
