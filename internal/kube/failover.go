package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 5 * time.Second
	// A VIP that moves leaves connections open to a machine that no longer has
	// it. Pings find that out.
	pingAfter   = 3 * time.Second
	pingTimeout = 5 * time.Second
)

// failover sends each request to the first server that takes it.
type failover struct {
	direct  *http.Transport
	servers func() []string

	mu        sync.Mutex
	preferred string
}

func newFailover(config Config) (*failover, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(config.CA) {
		return nil, errors.New("the Kubernetes CA is not a PEM certificate")
	}
	certificate, err := tls.X509KeyPair(config.Cert, config.Key)
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes client certificate: %w", err)
	}
	return &failover{servers: config.Servers, direct: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			return config.Dial(ctx, network, address)
		},
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, Certificates: []tls.Certificate{certificate}},
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     time.Minute,
	}}, nil
}

func (f *failover) RoundTrip(request *http.Request) (*http.Response, error) {
	servers := f.inTurn()
	if len(servers) == 0 {
		return nil, errors.New("no Kubernetes API server is known")
	}
	var first error
	for i, server := range servers {
		attempt, sent, err := readdress(request, server, i > 0)
		if err != nil {
			return nil, err
		}
		next := servers[(i+1)%len(servers)]
		response, err := f.direct.RoundTrip(attempt)
		if err == nil {
			if response.StatusCode >= http.StatusInternalServerError {
				f.prefer(next)
			}
			if strings.HasSuffix(request.URL.Path, "/eviction") {
				// client-go would sleep ten seconds on this; a drain retries sooner.
				response.Header.Del("Retry-After")
			}
			return response, nil
		}
		if first == nil {
			first = fmt.Errorf("%s: %w", server, err)
		}
		if !errors.Is(request.Context().Err(), context.Canceled) {
			f.prefer(next)
		}
		// A write that may have arrived is the caller's to repeat.
		if request.Context().Err() != nil || sent.Load() && request.Method != http.MethodGet {
			break
		}
	}
	return nil, first
}

// readdress copies request for server. sent turns true once the server may
// have seen it.
func readdress(request *http.Request, server string, again bool) (_ *http.Request, sent *atomic.Bool, _ error) {
	base, err := url.Parse(server)
	if err != nil {
		return nil, nil, err
	}
	sent = new(atomic.Bool)
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	attempt := request.Clone(httptrace.WithClientTrace(request.Context(), trace))
	attempt.URL.Scheme, attempt.URL.Host, attempt.Host = base.Scheme, base.Host, ""
	if again && request.Body != nil && request.Body != http.NoBody {
		if request.GetBody == nil {
			return nil, nil, errors.New("the request cannot be sent to another server")
		}
		attempt.Body, err = request.GetBody()
	}
	return attempt, sent, err
}

func (f *failover) inTurn() []string {
	servers := f.servers()
	f.mu.Lock()
	defer f.mu.Unlock()
	start := max(0, slices.Index(servers, f.preferred))
	return slices.Concat(servers[start:], servers[:start])
}

func (f *failover) prefer(server string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.preferred = server
}
