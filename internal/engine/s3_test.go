package engine

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each stack that open returns has an empty Pulumi home of its own.
func TestS3BackendIsSharedBetweenMachines(t *testing.T) {
	ctx, backend := t.Context(), startS3(t)
	creator, colleague := open(t, backend), open(t, backend)

	_, err := creator.Up(ctx, program("hello"))
	require.NoError(t, err)
	changes, err := colleague.Preview(ctx, program("hello"))
	require.NoError(t, err)
	assert.False(t, changes)
	_, err = colleague.Up(ctx, program("goodbye"))
	require.NoError(t, err)

	meetHeldLock(t, creator, colleague)

	release := hold(t, ctx, creator)
	require.NoError(t, colleague.BreakLocks(ctx))
	locks, err := colleague.Locks(ctx)
	require.NoError(t, err)
	assert.Empty(t, locks)
	_ = release() // The update has lost its lock, so either outcome is right.
}

// startS3 runs SeaweedFS on loopback.
func startS3(t *testing.T) Backend {
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Skip("weed (SeaweedFS) is not on PATH")
	}
	dir, s3Port := t.TempDir(), freePort(t)
	// The anonymous identity lets the test make the bucket without signing a request.
	const identities = `{"identities": [{"name": "anonymous", "actions": ["Admin"]},
		{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": "test", "secretKey": "test-secret"}]}]}`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json",
		"-s3.port.iceberg=0", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=8", "-master.raftHashicorp", "-master.electionTimeout=1s", "-volume.max=20",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", fmt.Sprintf("-s3.port=%d", s3Port),
	}
	for _, port := range []string{"s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		args = append(args, fmt.Sprintf("-%s=%d", port, freePort(t)))
	}
	server := exec.Command(weed, args...)
	server.Dir = dir
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})

	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	endpoint := fmt.Sprintf("http://127.0.0.1:%d", s3Port)
	require.Eventually(t, func() bool {
		return put(endpoint+"/state") && put(endpoint+"/state/probe")
	}, time.Minute, 200*time.Millisecond, "SeaweedFS did not start")
	return Backend{URL: "s3://state?region=us-east-1&s3ForcePathStyle=true&endpoint=" + endpoint}
}

func put(url string) bool {
	request, err := http.NewRequest(http.MethodPut, url, nil)
	if err != nil {
		return false
	}
	response, err := (&http.Client{Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK || response.StatusCode == http.StatusConflict
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
