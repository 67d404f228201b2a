package lab

import (
	"context"
	"errors"
	"net"

	"github.com/talosve/talosve/components/spec"
)

type site struct{}
type keptSite struct{}

func newSite(Options, *identity, *keptSite, func()) (*site, error) {
	return nil, errors.New("the lab has no machines yet")
}
func (s *site) close()                                         {}
func (s *site) settle()                                        {}
func (s *site) version() string                                { return "" }
func (s *site) provide(*spec.Cluster) error                    { return nil }
func (s *site) report(string) Report                           { return Report{} }
func (s *site) setFailed(string, bool) error                   { return nil }
func (s *site) inject(Fault) error                             { return nil }
func (s *site) save() (*keptSite, error)                       { return nil, nil }
func (s *site) dial(context.Context, string) (net.Conn, error) { return nil, nil }
