package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/containerd"
	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/route"
)

// fileFormat is the version of the JSON files in the state directory.
const fileFormat = 1

// savedLayout is a layout with its credentials, and the RegistryNode that it came from, if any.
type savedLayout struct {
	Format     int          `json:"format"`
	UID        types.UID    `json:"uid,omitempty"`
	Generation int64        `json:"generation,omitempty"`
	Spec       route.Layout `json:"spec"`
}

type runtimeReport struct {
	Format   int                 `json:"format"`
	Settings containerd.Settings `json:"settings"`
}

// WriteRuntimeReport tells the agent how containerd is set up.
func WriteRuntimeReport(path string, settings containerd.Settings) error {
	return writeJSON(path, runtimeReport{Format: fileFormat, Settings: settings})
}

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return nodefile.Write(path, data, 0o600)
}

// readVersioned returns nil if there is no such file.
func readVersioned[T any](path string) (*T, error) {
	data, err := nodefile.Read(path)
	if data == nil {
		return nil, err
	}
	var head struct {
		Format int `json:"format"`
	}
	value := new(T)
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if head.Format != fileFormat {
		return nil, fmt.Errorf("%s has format %d, and this release reads %d", path, head.Format, fileFormat)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

func (c Config) cachedLayout() (*savedLayout, error) {
	return readVersioned[savedLayout](c.LayoutCache)
}

// bootstrapLayout returns nil if the node was given none.
func (c Config) bootstrapLayout() (*savedLayout, error) {
	if c.BootstrapNodeConfig != "" {
		config, err := readNodeConfig(c.BootstrapNodeConfig)
		if err != nil {
			return nil, err
		}
		return config.layout(), nil
	}
	data, err := nodefile.Read(c.BootstrapLayout)
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, err
	}
	layout, err := route.Resolve(data, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.BootstrapLayout, err)
	}
	return &savedLayout{Spec: layout}, nil
}

// extraCA returns the certificates of the trust directory. One bad file does not spoil the others.
func (c Config) extraCA() (string, error) {
	entries, err := os.ReadDir(c.TrustDir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	failures := []error{err}
	var bundle strings.Builder
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".crt" {
			continue
		}
		path := filepath.Join(c.TrustDir, entry.Name())
		text, readErr := os.ReadFile(path)
		certificates, err := pki.ParseBundle(string(text))
		if err := cmp.Or(readErr, err); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", path, err))
		}
		bundle.WriteString(pki.EncodeBundle(certificates...))
	}
	return bundle.String(), errors.Join(failures...)
}

// treeSize adds up the files under dir that can be read.
func treeSize(ctx context.Context, dir string) (size int64) {
	// The only error is that of ctx, and then nobody uses the sum. The slash follows a symbolic link.
	_ = filepath.WalkDir(dir+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return ctx.Err()
	})
	return size
}
