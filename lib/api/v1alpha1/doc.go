// Package v1alpha1 defines the module's five resources. The CRDs in crds/ are generated from it, so the
// comment on a field is the description that kubectl explain shows.
//
// +groupName=deckhouse.io
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
package v1alpha1
