package settings

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"

	"example.com/registry/lib/api/v1alpha1"
)

// Version is the only spec.version of the ModuleConfig.
const Version = 1

// OfModuleConfig reads the spec of a ModuleConfig. A disabled module is an Unmanaged one.
func OfModuleConfig(spec gjson.Result) (Settings, error) {
	off := Settings{Mode: v1alpha1.ModeUnmanaged}
	if enabled := spec.Get("enabled"); enabled.Exists() && !enabled.Bool() {
		return off, nil
	}
	if version := spec.Get("version"); version.Exists() && version.Float() != Version {
		return off, fmt.Errorf("spec.version: is %s, and the only version is %d", version, Version)
	}
	return Parse([]byte(cmp.Or(spec.Get("settings").Raw, "{}")))
}
