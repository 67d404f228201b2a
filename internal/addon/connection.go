package addon

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// errNoReply is a creation that may have happened. Only a new look can tell.
var errNoReply = errors.New("no reply")

// connection gives Helm a cluster without a kubeconfig or a cache on disk.
type connection struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

// connect returns a connection whose requests end with ctx.
func connect(ctx context.Context, config *rest.Config, namespace string) (*connection, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return boundTransport{ctx, next} })
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(client)
	return &connection{config, namespace, cached, restmapper.NewDeferredDiscoveryRESTMapper(cached)}, nil
}

func (c *connection) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c *connection) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }

func (c *connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func (c *connection) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: c.namespace}}
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides)
}

// boundTransport ends requests with ctx, since Helm makes most of its own with
// no context. The context must end, or they are never released.
type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(t.ctx, cancel)
	if t.next == nil {
		t.next = http.DefaultTransport
	}
	request = request.WithContext(ctx)
	response, err := t.next.RoundTrip(request)
	switch {
	case err == nil || ctx.Err() != nil:
		return response, err
	case request.Method == http.MethodPost:
		return nil, fmt.Errorf("%w: %w", errNoReply, err)
	case !repeatable(request):
		return nil, err
	}
	// Helm would take a lost reply for a failed upgrade, and roll a good one back.
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(request)
}

// repeatable reports whether a write has the same effect when it arrives twice.
func repeatable(request *http.Request) bool {
	applies := request.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType)
	return (applies || request.Method == http.MethodPut || request.Method == http.MethodDelete) && (request.Body == nil || request.GetBody != nil)
}
