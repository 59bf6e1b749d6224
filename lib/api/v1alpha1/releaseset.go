package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// PlatformModuleSource is the module source whose modules lie under the primary's own path.
const PlatformModuleSource = "deckhouse"

// ReleaseSet lists the Deckhouse releases that the store must hold or keep. Versions start with "v".
type ReleaseSet struct {
	// The deployed platform version.
	Platform string `json:"platform,omitempty"`
	// The version before it, held for a rollback.
	PreviousPlatform string `json:"previousPlatform,omitempty"`
	// The version that comes next, copied ahead.
	PendingPlatform string `json:"pendingPlatform,omitempty"`
	// The deployed modules.
	Modules []ModuleVersion `json:"modules,omitempty"`
	// The version before each deployed module's. It is kept if held, but not fetched.
	PreviousModules []ModuleVersion `json:"previousModules,omitempty"`
	// Module versions that are about to be deployed, copied ahead.
	PendingModules []ModuleVersion `json:"pendingModules,omitempty"`
	// Why the releases could not be worked out. While it is set no replica is full and nothing is collected.
	Error string `json:"error,omitempty"`
}

// ModuleVersion is one release of a module.
type ModuleVersion struct {
	// The module.
	// +required
	Name string `json:"name"`
	// The tag of its package.
	// +required
	Version string `json:"version"`
	// The ModuleSource that it comes from.
	// +required
	Source string `json:"source"`
}

// ModuleSource is the registry of a Deckhouse ModuleSource. Its path holds the modules.
type ModuleSource struct {
	// The name of the ModuleSource.
	// +required
	Name     string `json:"name"`
	Endpoint `json:",inline"`
}

// Catalogue returns the repository, below the primary's path, that lists the modules of the module's source.
func (m ModuleVersion) Catalogue() string {
	if m.Source == PlatformModuleSource {
		return "modules"
	}
	return "module-sources/" + m.Source
}

// Repository returns where the module's package and images lie, below the primary's path.
func (m ModuleVersion) Repository() string { return m.Catalogue() + "/" + m.Name }

// ListedImages returns source.images, or nil.
func (s RegistryStorageSpec) ListedImages() []string {
	if s.Source == nil {
		return nil
	}
	return s.Source.Images
}

// ExpectedDigests returns source.expectedDigests, or zero.
func (s RegistryStorageSpec) ExpectedDigests() int32 {
	if s.Source == nil {
		return 0
	}
	return s.Source.ExpectedDigests
}

// DeclaresSet reports whether releases or a list say what the store must hold. If not, the set is whatever
// was pushed.
func (s RegistryStorageSpec) DeclaresSet() bool {
	return s.Set.Platform != "" || len(s.Set.Modules) > 0 || len(s.ListedImages()) > 0 || s.Set.Error != ""
}

// SetFingerprint identifies the expected set. A replica's full counts only beside the current one.
func (s RegistryStorageSpec) SetFingerprint() string {
	parts := []string{"platform " + s.Set.Platform, "previous " + s.Set.PreviousPlatform, "error " + s.Set.Error}
	for _, module := range s.Set.Modules {
		parts = append(parts, "module "+module.Repository()+":"+module.Version)
	}
	for _, image := range s.ListedImages() {
		parts = append(parts, "image "+image)
	}
	return fingerprint(parts)
}

// InUseFingerprint identifies imagesInUse. It is never empty.
func (s RegistryStorageSpec) InUseFingerprint() string { return fingerprint(s.ImagesInUse) }

func fingerprint(parts []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(parts))), "\n")))
	return hex.EncodeToString(sum[:8])
}
