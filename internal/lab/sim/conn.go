package sim

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// window is how much may be unread before a writer waits. net.Pipe has none,
// and deadlocks protocols in which both sides speak first.
const window = 256 << 10

const clientPort = 49152

var outsider = netip.MustParseAddr("192.0.2.254")

// conn is one end of an in-memory TCP connection.
type conn struct {
	in, out       *stream
	local, remote netip.AddrPort
	closed        func()
}

func pipe(from, to netip.AddrPort) (client, server *conn) {
	up, down := newStream(), newStream()
	return &conn{in: down, out: up, local: from, remote: to, closed: func() {}},
		&conn{in: up, out: down, local: to, remote: from}
}

func (c *conn) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.out.write(p) }
func (c *conn) LocalAddr() net.Addr         { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr        { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) Close() error {
	c.in.end(net.ErrClosed, syscall.EPIPE)
	c.out.end(io.EOF, net.ErrClosed)
	c.closed()
	return nil
}

func (c *conn) reset() {
	c.in.end(syscall.ECONNRESET, syscall.ECONNRESET)
	c.out.end(syscall.ECONNRESET, syscall.ECONNRESET)
}

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.readBy, t)
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.setDeadline(&c.out.writeBy, t)
	return nil
}

// stream is one direction of a connection.
type stream struct {
	mu                sync.Mutex
	changed           *sync.Cond
	unread            bytes.Buffer
	readErr, writeErr error
	readBy, writeBy   time.Time
}

func newStream() *stream {
	s := &stream{}
	s.changed = sync.NewCond(&s.mu)
	return s
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.unread.Len() == 0 {
		if s.readErr != nil {
			return 0, s.readErr
		}
		if err := s.wait(s.readBy); err != nil {
			return 0, err
		}
	}
	s.changed.Broadcast()
	return s.unread.Read(p)
}

func (s *stream) write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writeErr == nil && s.unread.Len() >= window {
		if err := s.wait(s.writeBy); err != nil {
			return 0, err
		}
	}
	if s.writeErr != nil {
		return 0, s.writeErr
	}
	s.changed.Broadcast()
	return s.unread.Write(p)
}

func (s *stream) wait(deadline time.Time) error {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return os.ErrDeadlineExceeded
		}
		timer := time.AfterFunc(left, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.changed.Broadcast()
		})
		defer timer.Stop()
	}
	s.changed.Wait()
	return nil
}

func (s *stream) setDeadline(deadline *time.Time, t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*deadline = t
	s.changed.Broadcast()
}

func (s *stream) end(readErr, writeErr error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readErr == nil {
		s.readErr, s.writeErr = readErr, writeErr
	}
	s.changed.Broadcast()
}
