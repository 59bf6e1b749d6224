package kubelet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// staticPods reads the node's manifests. A pod's UID is the hash of its file, so an edit replaces the pod.
func (k *Kubelet) staticPods() ([]*corev1.Pod, error) {
	dir := k.HostPath(staticPodDir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var pods []*corev1.Pod
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		manifest, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var pod corev1.Pod
		if err := cmp.Or(err, yaml.UnmarshalStrict(manifest, &pod)); err != nil {
			return nil, fmt.Errorf("static pod %s: %w", entry.Name(), err)
		}
		if len(pod.Spec.Containers) == 0 {
			return nil, fmt.Errorf("static pod %s has no container", entry.Name())
		}
		pod.Name += "-" + k.Name
		pod.Namespace = cmp.Or(pod.Namespace, metav1.NamespaceDefault)
		pod.Spec.NodeName = k.Name
		pod.UID = types.UID(fmt.Sprintf("%.16x", sha256.Sum256(manifest)))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, string(pod.UID))
		pods = append(pods, &pod)
	}
	return pods, nil
}

func isMirror(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// identity is the same for a static pod and its mirror.
func identity(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// createMirrors shows running static pods in the API.
func (k *Kubelet) createMirrors(ctx context.Context, static, bound []*corev1.Pod) error {
	for _, pod := range static {
		shown := slices.ContainsFunc(bound, func(p *corev1.Pod) bool { return p.Namespace == pod.Namespace && p.Name == pod.Name })
		if shown || k.workerOf(pod) == nil {
			continue
		}
		mirror := pod.DeepCopy()
		mirror.UID = ""
		if _, err := k.Plane.Clientset.CoreV1().Pods(pod.Namespace).Create(ctx, mirror, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("mirror %s: %w", pod.Name, err)
		}
	}
	return nil
}
