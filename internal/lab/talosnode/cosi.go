package talosnode

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errReadOnly = status.Error(codes.PermissionDenied, "write access is not allowed")

// resourceState shows the machine that was asked as resources, which are made
// for each request and not kept.
type resourceState struct{}

type notFoundError struct{ resource.Pointer }

func (e notFoundError) Error() string {
	return fmt.Sprintf("resource %s(%s/%s@undefined) doesn't exist", e.Type(), e.Namespace(), e.ID())
}

func (notFoundError) NotFoundError() {}

// view is a machine's resources of one kind, and the signs of their change.
type view struct {
	items                     []resource.Resource
	fleetChanged, kubeChanged <-chan struct{}
}

func (r request) view(kind resource.Kind, keep func(*resource.Metadata) bool) (v view, err error) {
	source, known := sources()[kind.Type()]
	if known && source.definition.Sensitivity == meta.Sensitive && !r.roles.Includes(role.Admin) {
		return v, errNotAuthorized
	}
	err = r.do(func(m *Machine) (err error) {
		if !known || m.release() < source.since {
			return status.Errorf(codes.PermissionDenied, "resource type %q is not supported", kind.Type())
		}
		v.fleetChanged = m.fleet.changed
		if s := m.cluster.store(m.Session.Kubelet.Store); s != nil {
			v.kubeChanged = s.kube.Changed()
		}
		v.items, err = source.list(m)
		return err
	})
	v.items = slices.DeleteFunc(v.items, func(item resource.Resource) bool {
		return item.Metadata().Namespace() != kind.Namespace() || !keep(item.Metadata())
	})
	slices.SortFunc(v.items, func(a, b resource.Resource) int { return strings.Compare(a.Metadata().ID(), b.Metadata().ID()) })
	for _, item := range v.items {
		if item.Metadata().Version().Equal(resource.VersionUndefined) {
			versioned(item, 1)
		}
	}
	return v, err
}

func hasID(id resource.ID) func(*resource.Metadata) bool {
	return func(md *resource.Metadata) bool { return md.ID() == id }
}

func (resourceState) Get(ctx context.Context, pointer resource.Pointer, _ ...state.GetOption) (resource.Resource, error) {
	v, err := requestOf(ctx).view(pointer, hasID(pointer.ID()))
	if err != nil {
		return nil, err
	}
	if len(v.items) == 0 {
		return nil, notFoundError{pointer}
	}
	return v.items[0], nil
}

func (resourceState) List(ctx context.Context, kind resource.Kind, opts ...state.ListOption) (resource.List, error) {
	var options state.ListOptions
	for _, opt := range opts {
		opt(&options)
	}
	v, err := requestOf(ctx).view(kind, func(md *resource.Metadata) bool {
		return options.IDQuery.Matches(*md) && options.LabelQueries.Matches(*md.Labels())
	})
	return resource.List{Items: v.items}, err
}

func (resourceState) Watch(ctx context.Context, pointer resource.Pointer, events chan<- state.Event, _ ...state.WatchOption) error {
	keep := hasID(pointer.ID())
	v, err := requestOf(ctx).view(pointer, keep)
	if err != nil {
		return err
	}
	first := changes(nil, v.items)
	if len(first) == 0 {
		absent := resource.NewMetadata(pointer.Namespace(), pointer.Type(), pointer.ID(), resource.VersionUndefined)
		first = []state.Event{{Type: state.Destroyed, Resource: resource.NewTombstone(absent)}}
	}
	go follow(ctx, pointer, keep, v, first, oneByOne(ctx, events))
	return nil
}

func (resourceState) WatchKind(ctx context.Context, kind resource.Kind, events chan<- state.Event, opts ...state.WatchKindOption) error {
	return watchKind(ctx, kind, opts, oneByOne(ctx, events))
}

func (resourceState) WatchKindAggregated(ctx context.Context, kind resource.Kind, batches chan<- []state.Event, opts ...state.WatchKindOption) error {
	return watchKind(ctx, kind, opts, func(batch []state.Event) {
		select {
		case batches <- batch:
		case <-ctx.Done():
		}
	})
}

func watchKind(ctx context.Context, kind resource.Kind, opts []state.WatchKindOption, send func([]state.Event)) error {
	var options state.WatchKindOptions
	for _, opt := range opts {
		opt(&options)
	}
	keep := func(md *resource.Metadata) bool {
		return options.IDQuery.Matches(*md) && options.LabelQueries.Matches(*md.Labels())
	}
	v, err := requestOf(ctx).view(kind, keep)
	if err != nil {
		return err
	}
	var first []state.Event
	if options.BootstrapContents {
		marker := resource.NewTombstone(resource.NewMetadata(kind.Namespace(), kind.Type(), "", resource.VersionUndefined))
		first = append(changes(nil, v.items), state.Event{Type: state.Bootstrapped, Resource: marker})
	}
	go follow(ctx, kind, keep, v, first, send)
	return nil
}

func oneByOne(ctx context.Context, events chan<- state.Event) func([]state.Event) {
	return func(batch []state.Event) {
		for _, event := range batch {
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
	}
}

func follow(ctx context.Context, kind resource.Kind, keep func(*resource.Metadata) bool, last view, events []state.Event, send func([]state.Event)) {
	for {
		if len(events) > 0 {
			send(events)
		}
		select {
		case <-last.fleetChanged:
		case <-last.kubeChanged:
		case <-ctx.Done():
			return
		}
		next, err := requestOf(ctx).view(kind, keep)
		if err != nil {
			send([]state.Event{{Type: state.Errored, Error: err}})
			return
		}
		events, last = changes(last.items, next.items), next
	}
}

func changes(before, after []resource.Resource) []state.Event {
	old := map[resource.ID]resource.Resource{}
	for _, item := range before {
		old[item.Metadata().ID()] = item
	}
	var events []state.Event
	for _, item := range after {
		switch was, existed := old[item.Metadata().ID()]; {
		case !existed:
			events = append(events, state.Event{Type: state.Created, Resource: item})
		case !was.Metadata().Version().Equal(item.Metadata().Version()) || !reflect.DeepEqual(was.Spec(), item.Spec()):
			events = append(events, state.Event{Type: state.Updated, Resource: item, Old: was})
		}
		delete(old, item.Metadata().ID())
	}
	for _, item := range old {
		events = append(events, state.Event{Type: state.Destroyed, Resource: item})
	}
	return events
}

func (resourceState) Create(context.Context, resource.Resource, ...state.CreateOption) error {
	return errReadOnly
}

func (resourceState) Update(context.Context, resource.Resource, ...state.UpdateOption) error {
	return errReadOnly
}

func (resourceState) Destroy(context.Context, resource.Pointer, ...state.DestroyOption) error {
	return errReadOnly
}
