// Package dial opens connections, directly or through a proxy.
package dial

import (
	"context"
	"net"
)

// Func opens a connection. Every adapter takes one and dials no other way.
type Func func(ctx context.Context, network, address string) (net.Conn, error)
