package talosnode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheReferee(t *testing.T) {
	for name, c := range map[string]struct {
		planes int
		// The last node is a worker.
		act  func(n []*node)
		want []string
	}{
		"undrained power-off":    {3, func(n []*node) { n[3].machine().PowerOff() }, []string{"undrained-restart worker-1"}},
		"undrained power button": {3, func(n []*node) { n[3].machine().PressPowerButton() }, []string{"undrained-restart worker-1"}},
		"undrained deletion": {3, func(n []*node) {
			n[3].machine().PowerOff()
			n[3].machine().Destroy()
		}, []string{"undrained-deletion worker-1"}},
		"drained deletion": {3, func(n []*node) {
			n[3].drain()
			n[3].machine().Destroy()
		}, nil},
		"deletion of a node that is down": {3, func(n []*node) {
			n[3].machine().SetFrozen(true)
			n[3].machine().Destroy()
		}, nil},
		"quorum lost to faults": {3, func(n []*node) {
			n[0].machine().Crash()
			n[1].machine().Crash()
		}, nil},
		"drained stop of the second of three": {3, func(n []*node) {
			n[0].machine().Crash()
			n[1].drain()
			n[1].machine().PowerOff()
		}, []string{"quorum-lost cp-2"}},
		"drained stop of one of two": {2, func(n []*node) {
			n[0].drain()
			n[0].machine().PowerOff()
		}, nil},
		"drained deletion of one of two that is still a member": {2, func(n []*node) {
			n[0].drain()
			n[0].machine().Destroy()
		}, []string{"quorum-lost cp-1"}},
		"undrained stop of the only one": {1, func(n []*node) { n[0].machine().PowerOff() }, []string{"undrained-restart cp-1", "quorum-lost cp-1"}},
		"teardown":                       {3, destroyAll, nil},
		"unfinished teardown":            {1, func(n []*node) { n[0].machine().Destroy() }, []string{"undrained-deletion cp-1", "quorum-lost cp-1"}},
		"teardown after the cluster lived on": {3, func(n []*node) {
			n[3].machine().Destroy()
			n[0].label(n[0].kube(), "cp-1", "in-use")
			destroyAll(n[:3])
		}, []string{"undrained-deletion worker-1"}},
		"teardown after an undrained restart": {3, func(n []*node) {
			n[3].machine().PowerOff()
			n[3].untilReady(n[3].start())
			destroyAll(n)
		}, []string{"undrained-restart worker-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, current)
			c.act(s.build(c.planes, 1))
			assert.Equal(t, c.want, s.violations())
		})
	}
}

func destroyAll(nodes []*node) {
	for _, n := range nodes {
		n.machine().Destroy()
	}
}
