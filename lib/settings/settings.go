// Package settings reads and checks what an administrator writes: the settings of ModuleConfig/registry and
// the spec of RegistryConfig. Both come out in canonical form, or with an error that starts with the field.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
)

// Settings mirrors openapi/config-values.yaml.
type Settings struct {
	Mode    v1alpha1.Mode `json:"mode"`
	Primary *Primary      `json:"primary,omitempty"`
	Storage *Storage      `json:"storage,omitempty"`
	Node    Node          `json:"node,omitzero"`
	Proxy   Proxy         `json:"proxy,omitzero"`
	Ingress
}

// Storage configures the cache and says where it runs.
type Storage struct {
	v1alpha1.StorageConfig
	Reserve      string            `json:"reserve,omitempty"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
}

// Parse reads settings in JSON. Parsing its own result changes nothing.
func Parse(document []byte) (Settings, error) {
	var settings Settings
	unknown, err := strictjson.UnmarshalStrict(document, &settings)
	if err != nil {
		return Settings{}, explainType(err)
	}
	if len(unknown) > 0 {
		return Settings{}, errors.Join(unknown...)
	}
	if err := settings.clean(); err != nil {
		return Settings{}, err
	}
	return settings, nil
}

// explainType names the field of a type error, and keeps its value, which may be a password, out of it.
func explainType(err error) error {
	var mismatch *json.UnmarshalTypeError
	if !errors.As(err, &mismatch) || mismatch.Field == "" {
		return errors.New("settings: are not an object")
	}
	// The decoder's path includes the names of embedded Go types.
	var path []string
	for name := range strings.SplitSeq(mismatch.Field, ".") {
		if name != "" && name[0] >= 'a' {
			path = append(path, name)
		}
	}
	given, _, _ := strings.Cut(mismatch.Value, " ")
	return fmt.Errorf("%s: this %s should be of type %s; check its quotes and indentation", strings.Join(path, "."), given, mismatch.Type.Kind())
}

func (s *Settings) clean() (err error) {
	if s.Mode, err = oneOf(s.Mode, v1alpha1.ModeUnmanaged, v1alpha1.ModeManaged); err != nil {
		return fmt.Errorf("mode: %w", err)
	}
	if s.Mode != v1alpha1.ModeManaged && (s.Primary != nil || s.Storage != nil) {
		return errors.New("mode: primary and storage need mode Managed; to leave Managed, remove them too")
	}
	if err := s.cleanPullPath(); err != nil {
		return err
	}
	return errors.Join(s.cleanPlacement(), s.Node.clean(), s.Proxy.clean(), s.Ingress.clean(), s.checkSize())
}

func (s *Settings) cleanPullPath() error {
	if upstream := s.upstream(); upstream != nil {
		if err := upstream.Auth.resolveLicense(); err != nil {
			return fmt.Errorf("primary.upstream.auth: %w", err)
		}
		for i, mirror := range upstream.Mirrors {
			if err := mirror.Auth.resolveLicense(); err != nil {
				return fmt.Errorf("primary.upstream.mirrors[%d].auth: %w", i, err)
			}
		}
	}
	config, err := CleanConfig(s.Config())
	if err != nil {
		return err
	}
	if s.Storage != nil {
		s.Storage.StorageConfig = config.Storage
	}
	if upstream := s.upstream(); upstream != nil {
		upstream.Registry = fromAPI(config.Primary.Upstream.Registry)
		for i, mirror := range config.Primary.Upstream.Mirrors {
			upstream.Mirrors[i] = fromAPI(mirror)
		}
	}
	return nil
}

func (s *Settings) cleanPlacement() (err error) {
	storage := s.Storage
	if storage == nil {
		return nil
	}
	if storage.Path, err = cleanPath(storage.Path); err != nil {
		return fmt.Errorf("storage.path: %w", err)
	}
	if storage.Reserve, err = cleanSize(storage.Reserve); err != nil {
		return fmt.Errorf("storage.reserve: %w", err)
	}
	if _, err := labels.ValidatedSelectorFromSet(storage.NodeSelector); err != nil {
		return fmt.Errorf("storage.nodeSelector: %w", err)
	}
	return nil
}

func (s *Settings) upstream() *Upstream {
	if s.Primary == nil {
		return nil
	}
	return s.Primary.Upstream
}

// Config returns the RegistryConfig spec that parsed settings ask for.
func (s *Settings) Config() v1alpha1.RegistryConfigSpec {
	config := v1alpha1.RegistryConfigSpec{Mode: s.Mode}
	if s.Storage != nil {
		config.Storage = s.Storage.StorageConfig
	}
	if upstream := s.upstream(); upstream != nil {
		config.Primary.Upstream = &v1alpha1.Upstream{Registry: upstream.toAPI()}
		for _, mirror := range upstream.Mirrors {
			config.Primary.Upstream.Mirrors = append(config.Primary.Upstream.Mirrors, mirror.toAPI())
		}
	}
	return config
}

// oneOf matches a value to its allowed spelling, whatever its letter case. The first is the default.
func oneOf[T ~string](typed T, allowed ...T) (T, error) {
	value := address.Trim(string(typed))
	for _, spelling := range allowed {
		if value == "" || strings.EqualFold(value, string(spelling)) {
			return spelling, nil
		}
	}
	return "", fmt.Errorf("%.40q is not one of %v", value, allowed)
}

// Refusal words an error of Parse for the ModuleConfig's status.
func Refusal(err error) string {
	return "The settings are refused, and the previous ones stay in effect: " + strings.ReplaceAll(err.Error(), "\n", "; ")
}
