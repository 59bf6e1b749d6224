//go:build cluster

package cluster_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

const blobTree = "docker/registry/v2/blobs/sha256"

func storeOf(master *cluster.Node) string {
	return master.Path(filepath.Join(platform.StorePath, "local_data"))
}

// blobFile is where a tree of distribution's format keeps a blob or a manifest.
func blobFile(root string, blob v1.Hash) string {
	return filepath.Join(root, blobTree, blob.Hex[:2], blob.Hex, "data")
}

// walkFiles visits the regular files under a directory that may be absent, or change meanwhile.
func walkFiles(dir string, visit func(path string, content []byte)) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			if content, err = os.ReadFile(path); err == nil {
				visit(path, content)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// holdsSecret also finds the secret inside base64, at any alignment.
func holdsSecret(content []byte, secret string) bool {
	for offset := range 3 {
		whole := secret[offset:]
		whole = whole[:len(whole)/3*3]
		if bytes.Contains(content, []byte(base64.StdEncoding.EncodeToString([]byte(whole)))) {
			return true
		}
	}
	return bytes.Contains(content, []byte(secret))
}

// holdsPassword passes when the agent's copy of its layout has the upstream's current password.
func (s *site) holdsPassword(node *cluster.Node) error {
	layout, err := os.ReadFile(node.Path("/var/lib/deckhouse/registry-agent/layout.json"))
	if err == nil && !holdsSecret(layout, s.upstream.Password()) {
		return fmt.Errorf("the agent on %s does not have the new password", node.Name)
	}
	return err
}

// holds passes when a master's disk has the layers of an artifact, whatever its replica reports.
func holds(master *cluster.Node, artifact fixture.Artifact) error {
	image, single := artifact.Content.(v1.Image)
	if !single {
		var err error
		if image, _, err = onlyImage(artifact.Content.(v1.ImageIndex)); err != nil {
			return err
		}
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	for _, blob := range append(manifest.Layers, manifest.Config) {
		if _, err := os.Stat(blobFile(storeOf(master), blob.Digest)); err != nil {
			return fmt.Errorf("%s lacks a blob of %s:%s", master.Name, artifact.Repository, artifact.Tag)
		}
	}
	return nil
}
