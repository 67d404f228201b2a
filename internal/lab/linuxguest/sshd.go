package linuxguest

import (
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/crypto/ssh"
)

const sshPort = 22

func (g *guest) acceptSSH(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var config sshdConfig
	g.all.mu.Lock()
	if g.Live != nil && g.Live.SSH != nil {
		config = *g.Live.SSH
	}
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
			go g.session(request)
		case kind == "direct-tcpip" && config.Forwarding:
			go g.forwardChannel(request)
		default:
			_ = request.Reject(ssh.Prohibited, "open failed")
		}
	}
}

// session runs one command, once its input has ended. There is no terminal.
func (g *guest) session(opening ssh.NewChannel) {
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
		stdout, stderr, status := g.shell(exec.Command, stdin)
		_, _ = channel.Write(stdout)
		_, _ = channel.Stderr().Write(stderr)
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
		return
	}
}

func (g *guest) forwardChannel(opening ssh.NewChannel) {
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
	conn, err := g.dial(target.Host, uint16(target.Port))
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
