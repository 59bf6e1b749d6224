package controlplane

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const tokenLifetime = 365 * 24 * time.Hour

func (c *ControlPlane) anonymous() *rest.Config {
	return &rest.Config{Host: c.URL, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.CertPEM}}
}

// User returns the identity of a user with a client certificate.
func (c *ControlPlane) User(name string, groups ...string) *rest.Config {
	pair := c.CA.Client(name, groups...)
	config := c.anonymous()
	config.CertData, config.KeyData = pair.CertPEM, pair.KeyPEM
	return config
}

// Node returns the identity of a node's kubelet.
func (c *ControlPlane) Node(name string) *rest.Config {
	return c.User("system:node:"+name, "system:nodes")
}

// ServiceAccount returns the identity of a ServiceAccount, which must exist.
func (c *ControlPlane) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	issued, err := c.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("issue a token for %s/%s: %w", namespace, name, err)
	}
	config := c.anonymous()
	config.BearerToken = issued.Status.Token
	return config, nil
}

// WriteKubeconfig stores an identity as a self-contained file, making its directory if need be.
func WriteKubeconfig(path string, identity *rest.Config) error {
	const name = "local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: identity.Host, CertificateAuthorityData: identity.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: identity.CertData, ClientKeyData: identity.KeyData, Token: identity.BearerToken,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
