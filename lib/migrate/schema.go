package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// CheckVersions returns an error unless a CRD has exactly one storage version, which can hold every field of every
// served version under the same name. The API server silently drops a field that it cannot.
func CheckVersions(crd *apiextensions.CustomResourceDefinition) error {
	stored := slices.DeleteFunc(slices.Clone(crd.Spec.Versions), func(v apiextensions.CustomResourceDefinitionVersion) bool { return !v.Storage })
	if len(stored) != 1 {
		return fmt.Errorf("has %d storage versions, and needs one", len(stored))
	}
	var lost []error
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		for _, field := range lostFields(schemaOf(version), schemaOf(stored[0]), "") {
			lost = append(lost, fmt.Errorf("the storage version %s cannot hold %s of %s", stored[0].Name, cmp.Or(field, "the root"), version.Name))
		}
	}
	return errors.Join(lost...)
}

func schemaOf(version apiextensions.CustomResourceDefinitionVersion) *apiextensions.JSONSchemaProps {
	return ptr.Deref(version.Schema, apiextensions.CustomResourceValidation{}).OpenAPIV3Schema
}

// lostFields returns the paths at which served allows a value that stored has no place for. nil allows none.
func lostFields(served, stored *apiextensions.JSONSchemaProps, path string) []string {
	switch {
	case served == nil:
		return nil
	case stored == nil:
		return []string{path}
	case keepsUnknown(stored) && stored.Type == "":
		return nil
	case !holdsType(served, stored), served.Nullable && !stored.Nullable, keepsUnknown(served) && !keepsUnknown(stored):
		return []string{path}
	}
	var lost []string
	member := func(field, place *apiextensions.JSONSchemaProps, path string) {
		if place != nil || !keepsUnknown(stored) {
			lost = append(lost, lostFields(field, place, path)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(served.Properties)) {
		place := mapValues(stored)
		if property, found := stored.Properties[name]; found {
			place = &property
		}
		member(new(served.Properties[name]), place, path+"."+name)
	}
	member(mapValues(served), mapValues(stored), path+".*")
	member(listItems(served), listItems(stored), path+"[]")
	return lost
}

func holdsType(served, stored *apiextensions.JSONSchemaProps) bool {
	if stored.XIntOrString {
		return served.XIntOrString || served.Type == "integer" || served.Type == "string"
	}
	narrowed := stored.Format == "int32" && served.Format != "int32"
	return served.Type == stored.Type && !narrowed || served.Type == "integer" && stored.Type == "number"
}

func keepsUnknown(schema *apiextensions.JSONSchemaProps) bool {
	return ptr.Deref(schema.XPreserveUnknownFields, false)
}

func mapValues(schema *apiextensions.JSONSchemaProps) *apiextensions.JSONSchemaProps {
	return ptr.Deref(schema.AdditionalProperties, apiextensions.JSONSchemaPropsOrBool{}).Schema
}

func listItems(schema *apiextensions.JSONSchemaProps) *apiextensions.JSONSchemaProps {
	return ptr.Deref(schema.Items, apiextensions.JSONSchemaPropsOrArray{}).Schema
}
