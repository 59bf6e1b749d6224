package install

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/platform"
)

// pullSecret lets the kubelet pull the module's images on a node that has no agent yet.
const pullSecret = "registry-image-pull"

// Login is an account at a registry.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// Logins are keyed by registry host.
type Logins map[string]Login

type dockerConfig struct {
	Auths Logins `json:"auths"`
}

func (l Logins) secret() (*corev1.Secret, error) {
	config, err := json.Marshal(dockerConfig{Auths: l})
	if err != nil {
		return nil, err
	}
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: platform.Namespace, Name: pullSecret, Labels: moduleLabels()},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: config},
	}, nil
}

// installedLogins reads the logins of an earlier installation. The result is never nil.
func installedLogins(ctx context.Context, cluster client.Reader) (Logins, error) {
	config := dockerConfig{Auths: Logins{}}
	var secret corev1.Secret
	if err := cluster.Get(ctx, inNamespace(pullSecret), &secret); err != nil {
		return config.Auths, client.IgnoreNotFound(err)
	}
	if json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config) != nil || config.Auths == nil {
		return nil, fmt.Errorf("the Secret %s is not a Docker configuration; delete it and give the login again", inNamespace(pullSecret))
	}
	return config.Auths, nil
}

func moduleLabels() client.MatchingLabels {
	return client.MatchingLabels{platform.ModuleLabel: platform.Module}
}

func inNamespace(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: platform.Namespace, Name: name}
}
