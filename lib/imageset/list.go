package imageset

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"example.com/registry/lib/oci"
)

// Limits on one digest list. A release has some 460 images in 50 KiB.
const (
	MaxListSize   = 4 << 20
	MaxListImages = 20000
)

// What can be wrong with the lists of an image.
var (
	ErrNoList        = errors.New("no digest list")
	ErrMalformedList = errors.New("malformed digest list")
	ErrListTooLarge  = errors.New("digest list too large")
	ErrBadLayer      = errors.New("unreadable layer")
)

const (
	tagList       = "deckhouse/candi/images_tags.json"
	platformList  = "deckhouse/modules/images_digests.json"
	installerList = "deckhouse/candi/images_digests.json"
	moduleList    = "images_digests.json"
)

// InstallerRepository holds the installers, whose lists stand in for those of a platform image with none.
const InstallerRepository = "install"

// Kind says what an image that carries a list is.
type Kind int

// Kinds of image that carry a list.
const (
	Platform Kind = iota + 1
	Installer
	Module
)

// files returns the lists that the kind may carry, in order of precedence.
func (k Kind) files() []string {
	switch k {
	case Platform:
		return []string{tagList, platformList}
	case Installer:
		return []string{tagList, installerList}
	default:
		return []string{moduleList}
	}
}

// List returns the images that an image declares, over all its platforms; they lie in the given
// repository. A module with no list has no images; for the other kinds that is ErrNoList.
func List(ctx context.Context, kind Kind, repository string, platforms []Filesystem) ([]Ref, error) {
	var refs []Ref
	names := kind.files()
	for _, filesystem := range platforms {
		files, err := filesystem.read(ctx, names...)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(names, func(name string) bool { _, ok := files[name]; return ok })
		if i < 0 {
			continue
		}
		listed, err := parse(kind, files[names[i]], repository, names[i] == tagList)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", names[i], err)
		}
		refs = append(refs, listed...)
	}
	if len(refs) == 0 && kind != Module {
		return nil, fmt.Errorf("%w at %s", ErrNoList, names[len(names)-1])
	}
	return Distinct(refs), nil
}

func parse(kind Kind, content []byte, repository string, tags bool) ([]Ref, error) {
	values, err := decode(kind, bytes.TrimPrefix(content, []byte("\ufeff")))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrMalformedList, err)
	case len(values) > MaxListImages:
		return nil, fmt.Errorf("%w: %d images, and the limit is %d", ErrListTooLarge, len(values), MaxListImages)
	case len(values) == 0 && kind != Module:
		return nil, fmt.Errorf("%w: it names no image", ErrMalformedList)
	}
	refs := make([]Ref, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		ref, value := Ref{Repository: repository}, strings.TrimSpace(values[name])
		if tags {
			ref.Tag, ref.Digest, err = oci.ParseReference(value)
		} else {
			ref.Digest, err = oci.ParseDigest(value)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: image %.100q: %w", ErrMalformedList, name, err)
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// decode returns a list's values by image name. The platform's lists nest them by module.
func decode(kind Kind, content []byte) (map[string]string, error) {
	values := map[string]string{}
	if kind == Module {
		err := json.Unmarshal(content, &values)
		return values, err
	}
	var modules map[string]map[string]string
	err := json.Unmarshal(content, &modules)
	for module, images := range modules {
		for image, value := range images {
			// Escaped, so that a/b with c and a with b/c stay two images.
			values[url.PathEscape(module)+"/"+image] = value
		}
	}
	return values, err
}
