package kubeapi

import (
	"encoding/json"
	"fmt"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (k kind) scales() bool {
	return k.GroupResource == deployments || k.GroupResource == replicaSets || k.GroupResource == statefulSets
}

// serveScale takes a Scale or a merge patch of one, as `kubectl scale` sends.
func (c *Cluster) serveScale(req *request) (int, object, error) {
	var scale autoscalingv1.Scale
	if err := json.Unmarshal(req.body, &scale); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	req.subresource, req.contentType = "", string(types.MergePatchType)
	req.body = fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, scale.Spec.Replicas)
	if _, _, err := c.servePatch(req); err != nil {
		return 0, nil, err
	}
	scale.TypeMeta = metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "Scale"}
	scale.Namespace, scale.Name = req.namespace, req.name
	return http.StatusOK, &scale, nil
}
