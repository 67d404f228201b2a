package etcdsim_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab/etcdsim"
)

// patience covers the five seconds for which etcd distrusts a new connection.
const patience = 30 * time.Second

func TestRealEtcdAgrees(t *testing.T) {
	if _, err := exec.LookPath("etcd"); err != nil {
		t.Skip("etcd is not on PATH")
	}
	for name, steps := range sequences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulated, actual := newModel(), newRealCluster(t)
			for _, s := range steps {
				want := s.run(simulated)
				// Real etcd takes time over what the model does at once, so a step that
				// it refused, and that thus changed nothing, is repeated.
				got := s.run(actual)
				for deadline := time.Now().Add(patience); got != nil && got.Error() != fmt.Sprint(want) && time.Now().Before(deadline); {
					time.Sleep(200 * time.Millisecond)
					got = s.run(actual)
				}
				require.Equal(t, fmt.Sprint(want), fmt.Sprint(got), s.do)

				members, quorum := simulated.state()
				require.Eventually(t, func() bool {
					realMembers, realQuorum := actual.state()
					return realQuorum == quorum && (!quorum || realMembers == members)
				}, patience, 50*time.Millisecond, "after %s: %d members, quorum %t", s.do, members, quorum)
			}
		})
	}
}

type realMember struct {
	id, peerURL, clientURL string
	// peers is the member list with which it first starts.
	peers string
	cmd   *exec.Cmd
	// exited is closed when the process has ended.
	exited chan struct{}
}

type realCluster struct {
	t       *testing.T
	dir     string
	members map[string]*realMember
	client  http.Client
}

type reply struct {
	Message string
	Leader  string
	Header  struct {
		MemberID string `json:"member_id"`
	}
	Member  struct{ ID string }
	Members []struct {
		Name     string
		PeerURLs []string
	}
}

func newRealCluster(t *testing.T) *realCluster {
	c := &realCluster{t: t, dir: t.TempDir(), members: map[string]*realMember{}, client: http.Client{Timeout: 10 * time.Second}}
	first := c.member("a")
	first.peers = "a=" + first.peerURL
	require.NoError(t, c.start("a", "new"))
	status, err := c.call(first, "maintenance/status", nil)
	require.NoError(t, err)
	first.id = status.Header.MemberID
	return c
}

func (c *realCluster) member(name string) *realMember {
	if c.members[name] == nil {
		c.members[name] = &realMember{peerURL: c.freeURL(), clientURL: c.freeURL()}
	}
	return c.members[name]
}

func (c *realCluster) freeURL() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c.t, err)
	defer l.Close()
	return "http://" + l.Addr().String()
}

func (c *realCluster) call(m *realMember, method string, body map[string]any) (r reply, err error) {
	text, err := json.Marshal(body)
	require.NoError(c.t, err)
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, m.clientURL+"/v3/"+method, bytes.NewReader(text))
	require.NoError(c.t, err)
	// Talos asks for this as well.
	request.Header.Set("Grpc-Metadata-hasleader", "true")
	response, err := c.client.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if err = json.NewDecoder(response.Body).Decode(&r); err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(r.Message)
	}
	return r, err
}

func (c *realCluster) state() (int, bool) {
	status, err := c.call(c.members["a"], "maintenance/status", nil)
	list, _ := c.call(c.members["a"], "cluster/member/list", nil)
	return len(list.Members), err == nil && status.Leader != ""
}

func (c *realCluster) do(verb, name string) (err error) {
	first, m := c.members["a"], c.member(name)
	switch verb {
	case "add":
		return c.add(name)
	case "start":
		return c.start(name, "existing")
	case "stop":
		m.kill()
		// The others notice when their streams to it break.
		time.Sleep(time.Second)
	case "promote", "remove":
		_, err = c.call(first, "cluster/member/"+verb, map[string]any{"ID": m.id})
	case "lead":
		_, err = c.call(first, "maintenance/transfer-leadership", map[string]any{"targetID": m.id})
	}
	return err
}

func (c *realCluster) add(name string) error {
	m := c.member(name)
	added, err := c.call(c.members["a"], "cluster/member/add", map[string]any{"peerURLs": []string{m.peerURL}, "isLearner": true})
	if err != nil {
		return err
	}
	var peers []string
	for _, other := range added.Members {
		if other.Name == "" {
			other.Name = name
		}
		peers = append(peers, other.Name+"="+other.PeerURLs[0])
	}
	m.id, m.peers = added.Member.ID, strings.Join(peers, ",")
	return nil
}

func (c *realCluster) start(name, state string) error {
	m := c.member(name)
	var log bytes.Buffer
	cmd, exited := exec.Command("etcd", "--name", name, "--data-dir", filepath.Join(c.dir, name),
		"--listen-peer-urls", m.peerURL, "--initial-advertise-peer-urls", m.peerURL,
		"--listen-client-urls", m.clientURL, "--advertise-client-urls", m.clientURL,
		"--initial-cluster", m.peers, "--initial-cluster-state", state,
		"--heartbeat-interval", "50", "--election-timeout", "500"), make(chan struct{})
	cmd.Stderr = &log
	require.NoError(c.t, cmd.Start())
	m.cmd, m.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	c.t.Cleanup(m.kill)

	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		select {
		case <-exited:
			if strings.Contains(log.String(), etcdsim.ErrPermanentlyRemoved.Error()) {
				return etcdsim.ErrPermanentlyRemoved
			}
			return fmt.Errorf("etcd ended:\n%s", &log)
		default:
		}
		if status, err := c.call(m, "maintenance/status", nil); err == nil && status.Leader != "" {
			return nil
		}
	}
	return errors.New("etcd did not start")
}

func (m *realMember) kill() {
	_ = m.cmd.Process.Kill()
	<-m.exited
}
