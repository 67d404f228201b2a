package kube

import (
	"context"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"

	"github.com/talosve/talosve/components/spec"
	"github.com/talosve/talosve/internal/wait"
)

// CheckObject looks at a gate's object once, and says what keeps it from
// passing. A gate that never can gives a [wait.Final] error.
func (c *Client) CheckObject(ctx context.Context, gate spec.ObjectGate) error {
	subject := gate.Kind + " " + path.Join(gate.Namespace, gate.Name)
	objects, err := c.newResolver().resolve(ctx, schema.FromAPIVersionAndKind(gate.APIVersion, gate.Kind), gate.Namespace)
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	object, err := objects.Get(ctx, gate.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	if gate.Condition != "" {
		if err := checkCondition(subject, object, gate.Condition); err != nil {
			return err
		}
	}
	if gate.Field != "" {
		return checkField(subject, object, gate)
	}
	return nil
}

func checkCondition(subject string, object *unstructured.Unstructured, name string) error {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		if kind, _ := condition["type"].(string); !strings.EqualFold(kind, name) {
			continue
		}
		if status, _ := condition["status"].(string); !strings.EqualFold(status, "True") {
			message, _ := condition["message"].(string)
			return fmt.Errorf("%s: condition %s is %s", subject, name, strings.TrimSuffix(status+": "+message, ": "))
		}
		if seen, ok := condition["observedGeneration"].(int64); ok && seen < object.GetGeneration() {
			return fmt.Errorf("%s: condition %s is from before its last change", subject, name)
		}
		return nil
	}
	return fmt.Errorf("%s has no condition %s", subject, name)
}

func checkField(subject string, object *unstructured.Unstructured, gate spec.ObjectGate) error {
	expression := gate.Field
	if !strings.HasPrefix(expression, "{") {
		expression = "{." + strings.TrimPrefix(strings.TrimPrefix(expression, "$"), ".") + "}"
	}
	query := jsonpath.New("field")
	if err := query.Parse(expression); err != nil {
		return wait.Final(fmt.Errorf("%s: field %q is not a JSONPath: %w", subject, gate.Field, err))
	}
	var value strings.Builder
	// The library's errors can quote the whole object.
	if query.Execute(&value, object.Object) != nil {
		return fmt.Errorf("%s has no field %s", subject, gate.Field)
	}
	switch {
	case value.String() == gate.Equals:
		return nil
	case gate.Kind == "Secret":
		return fmt.Errorf("%s: %s has another value", subject, gate.Field)
	}
	return fmt.Errorf("%s: %s is %q, not %q", subject, gate.Field, value.String(), gate.Equals)
}
