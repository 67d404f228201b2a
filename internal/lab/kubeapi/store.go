package kubeapi

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// historyLength is how many writes a watch may lag behind.
const historyLength = 4096

// object is typed where client-go knows the kind, and unstructured otherwise.
// A stored object is never changed, so it may be read without the lock.
type object interface {
	runtime.Object
	metav1.Object
}

type key struct{ namespace, name string }

func keyOf(obj object) key { return key{obj.GetNamespace(), obj.GetName()} }

type ref struct {
	resource schema.GroupResource
	key
}

// write is one step of history. A creation has no before, a deletion no after.
type write struct {
	resource      schema.GroupResource
	before, after object
}

type store struct {
	revision uint64
	history  []write // The last one made the current revision.
	changed  chan struct{}

	objects map[schema.GroupResource]map[key]object
	podsOn  map[string]map[key]*corev1.Pod // Pending pods are on "".
	owned   map[types.UID]map[ref]object
	custom  map[string][]kind // By the name of their definition.
}

func (s *store) clear() {
	s.objects = map[schema.GroupResource]map[key]object{}
	s.podsOn = map[string]map[key]*corev1.Pod{}
	s.owned = map[types.UID]map[ref]object{}
	s.custom = map[string][]kind{}
}

func (s *store) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// list returns the objects of one namespace, or of all for "", in key order.
func (s *store) list(res schema.GroupResource, namespace string) []object {
	var found []object
	for key, obj := range s.objects[res] {
		if namespace == "" || key.namespace == namespace {
			found = append(found, obj)
		}
	}
	slices.SortFunc(found, byKey)
	return found
}

func byKey[T object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

func get[T object](c *Cluster, res schema.GroupResource, namespace, name string) (T, bool) {
	obj, ok := c.objects[res][key{namespace, name}].(T)
	return obj, ok
}

// ownedBy returns the owner's objects of one type, in no order.
func ownedBy[T object](c *Cluster, owner object) []T {
	var found []T
	for _, obj := range c.owned[owner.GetUID()] {
		if typed, ok := obj.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func (s *store) pods(node string) []*corev1.Pod {
	return slices.SortedFunc(maps.Values(s.podsOn[node]), byKey)
}

func (s *store) index(res schema.GroupResource, before, after object) {
	if before != nil {
		drop(s.objects, res, keyOf(before))
		for _, owner := range before.GetOwnerReferences() {
			drop(s.owned, owner.UID, ref{res, keyOf(before)})
		}
		if pod, ok := before.(*corev1.Pod); ok {
			drop(s.podsOn, pod.Spec.NodeName, keyOf(pod))
		}
		if res == definitions {
			delete(s.custom, before.GetName())
		}
	}
	if after != nil {
		keep(s.objects, res, keyOf(after), after)
		for _, owner := range after.GetOwnerReferences() {
			keep(s.owned, owner.UID, ref{res, keyOf(after)}, after)
		}
		if pod, ok := after.(*corev1.Pod); ok {
			keep(s.podsOn, pod.Spec.NodeName, keyOf(pod), pod)
		}
		if res == definitions {
			s.custom[after.GetName()] = definedKinds(after)
		}
	}
}

func keep[A, B comparable, V any](index map[A]map[B]V, a A, b B, value V) {
	if index[a] == nil {
		index[a] = map[B]V{}
	}
	index[a][b] = value
}

func drop[A, B comparable, V any](index map[A]map[B]V, a A, b B) {
	delete(index[a], b)
	if len(index[a]) == 0 {
		delete(index, a)
	}
}

// commit is the one place where the cluster's objects change.
func (c *Cluster) commit(res schema.GroupResource, before, after object) {
	c.revision++
	version := strconv.FormatUint(c.revision, 10)
	if after != nil {
		after.SetResourceVersion(version)
	} else {
		before = clone(before)
		before.SetResourceVersion(version)
	}
	c.index(res, before, after)
	if len(c.history) >= 2*historyLength {
		c.history = slices.Clone(c.history[historyLength:])
	}
	c.history = append(c.history, write{res, before, after})
	c.announce()
	c.wakeFor(res, before, after)
}

// add stores an object that a controller made.
func (c *Cluster) add(res schema.GroupResource, obj object) {
	obj.GetObjectKind().SetGroupVersionKind(builtinKind(res).gvk())
	c.initialise(res, obj)
	c.commit(res, nil, obj)
}

func (c *Cluster) initialise(res schema.GroupResource, obj object) {
	obj.SetUID(uuid.NewUUID())
	obj.SetCreationTimestamp(now())
	obj.SetDeletionTimestamp(nil)
	if hasGeneration(res) {
		obj.SetGeneration(1)
	}
	c.setDefaults(res, nil, obj)
}

// edit stores a changed copy of obj, unless nothing changed, and returns it.
func edit[T object](c *Cluster, res schema.GroupResource, obj T, change func(T)) T {
	next := clone(obj)
	change(next)
	if equality.Semantic.DeepEqual(obj, next) {
		return obj
	}
	c.commit(res, obj, next)
	return next
}

func clone[T object](obj T) T { return obj.DeepCopyObject().(T) }

// now is as coarse as a timestamp that went through JSON.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
