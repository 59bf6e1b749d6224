// Package install puts the module's operator on a plain Kubernetes cluster, upgrades it and takes it off again.
package install

import (
	"bufio"
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/seed"
)

//go:embed operator*.yaml
var manifests embed.FS

// Source says where the nodes get the module's images.
type Source struct {
	// Registry is a host and path. The in-cluster address stands for images imported from the seed archive.
	Registry string
	Version  string
	// Logins go into the image pull secret. With none there is no such secret.
	Logins Logins
}

// Image names one program's image.
func (s Source) Image(program string) string {
	return seed.Reference(s.Registry, program, s.Version)
}

// Objects returns the operator and all it needs, in the order of creation.
func Objects(source Source) ([]client.Object, error) {
	objects, err := decodeManifests()
	if err != nil {
		return nil, err
	}
	if len(source.Logins) > 0 {
		secret, err := source.Logins.secret()
		if err != nil {
			return nil, err
		}
		objects = append(objects, secret)
	}
	for _, object := range objects {
		if operator, ok := object.(*appsv1.Deployment); ok {
			setImages(&operator.Spec.Template.Spec, source)
		}
	}
	slices.SortStableFunc(objects, func(a, b client.Object) int { return creationRank(a) - creationRank(b) })
	return objects, nil
}

func creationRank(object client.Object) int {
	switch object.(type) {
	case *corev1.Namespace:
		return 0
	case *appsv1.Deployment:
		return 2
	default:
		return 1
	}
}

func setImages(pod *corev1.PodSpec, source Source) {
	operator := &pod.Containers[0]
	operator.Image = source.Image(seed.Controller)
	operator.Args = append(operator.Args,
		"--controller-image="+source.Image(seed.Controller),
		"--agent-image="+source.Image(seed.Agent),
		"--syncer-image="+source.Image(seed.Syncer))
	if len(source.Logins) > 0 {
		operator.Args = append(operator.Args, "--image-pull-secret="+pullSecret)
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: pullSecret}}
	}
}

func decodeManifests() ([]client.Object, error) {
	files, err := fs.Glob(manifests, "*.yaml")
	if err != nil {
		return nil, err
	}
	var objects []client.Object
	for _, file := range files {
		content, err := manifests.ReadFile(file)
		if err != nil {
			return nil, err
		}
		documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
		for {
			document, err := documents.Read()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			object, _, err := scheme.Codecs.UniversalDeserializer().Decode(document, nil, nil)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			objects = append(objects, object.(client.Object))
		}
	}
	return objects, nil
}
