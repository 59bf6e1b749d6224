// Package registry embeds the module's files, so that the operator is one binary.
package registry

import "embed"

// Chart holds what addon-operator reads from a module's directory.
//
//go:embed Chart.yaml module.yaml values.yaml openapi monitoring all:templates
var Chart embed.FS

// CRDs holds the five CustomResourceDefinitions under crds/.
//
//go:embed crds/*.yaml
var CRDs embed.FS
