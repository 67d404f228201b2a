package linuxguest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/talosve/talosve/internal/lab/sim"
)

const sshPort = 22

// onlyReads matches the command lines that can change nothing.
var onlyReads = regexp.MustCompile(`^(xargs -0 )?(cat|dnsmasq --test|dpkg-query|grep|nft list|service \S+ status|sha256sum|sshd -t|stat|tar -c|test)\b`)

// A login is one client's connection. Any fault drops all of it, as a broken
// line would.
type login struct {
	*guest
	name string
	conn net.Conn
}

func (l login) enter(name string, write bool) sim.Effect {
	return l.all.world.Faults.Enter(sim.Call{API: sim.SSH, Target: l.name, Name: name, Write: write})
}

func (g *guest) acceptSSH(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var config sshdConfig
	g.all.mu.Lock()
	if g.Live != nil && g.Live.SSH != nil {
		config = *g.Live.SSH
	}
	l := login{g, g.hostname, conn}
	g.all.mu.Unlock()
	hostKey, err := ssh.ParsePrivateKey(config.HostKey)
	if err != nil {
		return
	}
	server := &ssh.ServerConfig{PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if client.User() != "root" || !config.RootByKey || !g.authorizes(key) {
			return nil, errors.New("permission denied")
		}
		return &ssh.Permissions{}, nil
	}}
	server.AddHostKey(hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, server)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for request := range channels {
		switch kind := request.ChannelType(); {
		case kind == "session":
			go l.session(request)
		case kind == "direct-tcpip" && config.Forwarding:
			go l.forwardChannel(request)
		default:
			_ = request.Reject(ssh.Prohibited, "open failed")
		}
	}
}

// session runs one command, once its input has ended. There is no terminal.
func (l login) session(opening ssh.NewChannel) {
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	for request := range requests {
		var exec struct{ Command string }
		runs := request.Type == "exec" && ssh.Unmarshal(request.Payload, &exec) == nil
		if _ = request.Reply(runs, nil); !runs {
			continue
		}
		go ssh.DiscardRequests(requests)
		stdin, err := io.ReadAll(channel)
		if err != nil {
			return
		}
		effect := l.enter(exec.Command, !onlyReads.MatchString(exec.Command))
		if effect == sim.Unreachable {
			_ = l.conn.Close()
			return
		}
		stdout, stderr, status := l.shell(exec.Command, stdin)
		if effect != "" {
			_ = l.conn.Close()
			return
		}
		_, _ = channel.Write(stdout)
		_, _ = channel.Stderr().Write(stderr)
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
		return
	}
}

func (l login) forwardChannel(opening ssh.NewChannel) {
	var target struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(opening.ExtraData(), &target) != nil || target.Port > 0xffff {
		_ = opening.Reject(ssh.ConnectionFailed, "open failed")
		return
	}
	if l.enter(fmt.Sprintf("forward %s:%d", target.Host, target.Port), false) != "" {
		_ = l.conn.Close()
		return
	}
	conn, err := l.dial(target.Host, uint16(target.Port))
	if err != nil {
		reason := "Name or service not known"
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			reason = errno.Error()
		}
		_ = opening.Reject(ssh.ConnectionFailed, reason)
		return
	}
	channel, requests, err := opening.Accept()
	if err != nil {
		_ = conn.Close()
		return
	}
	go ssh.DiscardRequests(requests)
	join(channel, conn)
}

// join copies both ways until either side ends, and closes both.
func join(a, b io.ReadWriteCloser) {
	go func() {
		_, _ = io.Copy(b, a)
		_ = b.Close()
	}()
	_, _ = io.Copy(a, b)
	_ = a.Close()
}
