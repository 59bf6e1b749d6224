package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API group and version of all five resources.
const (
	Group      = "deckhouse.io"
	Version    = "v1alpha1"
	APIVersion = Group + "/" + Version
)

// Kinds.
const (
	KindConfig    = "RegistryConfig"
	KindNode      = "RegistryNode"
	KindOperation = "RegistryOperation"
	KindStorage   = "RegistryStorage"
	KindUpstream  = "RegistryUpstream"
)

// Plural resource names.
const (
	ResourceConfigs    = "registryconfigs"
	ResourceNodes      = "registrynodes"
	ResourceOperations = "registryoperations"
	ResourceStorages   = "registrystorages"
	ResourceUpstreams  = "registryupstreams"
)

// Resource qualifies a plural resource name with the group and version.
func Resource(plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: Group, Version: Version, Resource: plural}
}

// AddToScheme registers the five kinds and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: Group, Version: Version}
	scheme.AddKnownTypes(version,
		&RegistryConfig{}, &RegistryConfigList{},
		&RegistryNode{}, &RegistryNodeList{},
		&RegistryOperation{}, &RegistryOperationList{},
		&RegistryStorage{}, &RegistryStorageList{},
		&RegistryUpstream{}, &RegistryUpstreamList{},
	)
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
