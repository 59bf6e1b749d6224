package kubelet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// mountVolumes makes the pod's volumes and returns the real place of each mount path.
func (w *worker) mountVolumes(ctx context.Context) (map[string]string, error) {
	places := map[string]string{}
	for _, volume := range w.pod.Spec.Volumes {
		place, isDirectory := w.volumeDir(volume), true
		switch {
		case volume.HostPath != nil:
			place = w.node.HostPath(volume.HostPath.Path)
			kind := ptr.Deref(volume.HostPath.Type, corev1.HostPathUnset)
			isDirectory = kind == corev1.HostPathDirectoryOrCreate || kind == corev1.HostPathDirectory
		case volume.EmptyDir == nil && volume.ConfigMap == nil && volume.Secret == nil:
			return nil, fmt.Errorf("the local cluster does not support the kind of the volume %s", volume.Name)
		}
		if isDirectory {
			if err := os.MkdirAll(place, 0o755); err != nil {
				return nil, err
			}
		}
		places[volume.Name] = place
	}
	mounts := map[string]string{}
	for _, mount := range w.container().VolumeMounts {
		mounts[filepath.Clean(mount.MountPath)] = filepath.Join(places[mount.Name], mount.SubPath)
	}
	return mounts, w.projectVolumes(ctx)
}

func (w *worker) volumeDir(volume corev1.Volume) string {
	return filepath.Join(w.dir, volume.Name)
}

// projectVolumes brings the files of ConfigMap and Secret volumes up to date.
func (w *worker) projectVolumes(ctx context.Context) error {
	var errs []error
	for _, volume := range w.pod.Spec.Volumes {
		files, err := w.volumeFiles(ctx, volume)
		errs = append(errs, err)
		for name, content := range files {
			path := filepath.Join(w.volumeDir(volume), name)
			if present, err := os.ReadFile(path); err != nil || !bytes.Equal(present, content) {
				errs = append(errs, renameio.WriteFile(path, content, 0o600))
			}
		}
	}
	return errors.Join(errs...)
}

func (w *worker) volumeFiles(ctx context.Context, volume corev1.Volume) (map[string][]byte, error) {
	core := w.node.Plane.Clientset.CoreV1()
	switch {
	case volume.ConfigMap != nil:
		configMap, err := core.ConfigMaps(w.pod.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return nil, unlessOptional(err, volume.ConfigMap.Optional)
		}
		files := map[string][]byte{}
		for name, content := range configMap.Data {
			files[name] = []byte(content)
		}
		return files, nil
	case volume.Secret != nil:
		return w.secretData(ctx, volume.Secret.SecretName, volume.Secret.Optional)
	}
	return nil, nil
}

func (w *worker) secretData(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	secret, err := w.node.Plane.Clientset.CoreV1().Secrets(w.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return secret.Data, nil
}

func unlessOptional(err error, optional *bool) error {
	if ptr.Deref(optional, false) {
		return client.IgnoreNotFound(err)
	}
	return err
}
