package rig

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Tunnel runs `deploy tunnel` until t ends, and returns its URL. Kube goes through it.
func (s *Site) Tunnel(t *testing.T) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := free.Addr().String()
	require.NoError(t, free.Close())
	tunnel := s.Begin("tunnel", "--listen", address)
	t.Cleanup(func() {
		s.tunnel = ""
		assert.NoError(t, tunnel.Process.Signal(syscall.SIGINT))
		assert.Contains(t, tunnel.Finish().Stdout, "export HTTPS_PROXY=http://"+address)
	})
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 50*time.Millisecond)
	s.tunnel = "http://" + address
	return s.tunnel
}
