package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/address"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// Annotations of a layout's entries.
const (
	shortTag       = "io.deckhouse.image.short_tag"
	containerdName = "io.containerd.image.name"
)

const modulesPath = "modules"

func (o Options) clean() (_ Options, err error) {
	if o.From, err = address.CleanImage(o.From); err != nil {
		return o, fmt.Errorf("--from: %w", err)
	}
	o.From = strings.Trim(o.From, "/")
	if o.Repository, err = cleanRepository(o.Repository); err != nil {
		return o, fmt.Errorf("--repository: %w", err)
	}
	if o.ModulesPath, err = cleanRepository(o.ModulesPath); err != nil {
		return o, fmt.Errorf("--modules-path: %w", err)
	}
	o.ModulesPath = cmp.Or(o.ModulesPath, modulesPath)
	return o, nil
}

func cleanRepository(typed string) (string, error) {
	name, err := address.CleanImage(typed)
	if err != nil {
		return "", err
	}
	name = strings.Trim(name, "/")
	for _, prefix := range []string{platform.InClusterAddress, platform.InClusterPath} {
		if relative, under := oci.CutPath(name, prefix); under {
			name = relative
		}
	}
	if name != "" && !oci.ValidRepository(name) {
		return "", fmt.Errorf("%.200q is not a path such as team/app: lower case, with no host and no tag", name)
	}
	return name, nil
}

// fromMirror tells a layout of `d8 mirror` from a plain one.
func (l layout) fromMirror() bool {
	return len(l.entries) == 0 || slices.ContainsFunc(l.entries, func(entry v1.Descriptor) bool { return entry.Annotations[shortTag] != "" })
}

func (l layout) isBelowModules() bool { return strings.HasPrefix(l.dir, modulesPath+"/") }

// place gives an entry its repository and tag. alone says that its layout is the bundle's only one.
func (r *reader) place(l layout, entry v1.Descriptor, alone bool) (image Image, err error) {
	if image.Tag = entry.Annotations[shortTag]; image.Tag != "" {
		image.Repository = r.placeMirrored(l.dir)
	} else if image, err = r.placePlain(l, entry, alone); err != nil {
		return image, err
	}
	if image.Tag != "" && !oci.ValidTag(image.Tag) {
		return image, fmt.Errorf("%.200q is not a tag", image.Tag)
	}
	if !oci.ValidRepository(oci.JoinPath(platform.InClusterPath, image.Repository)) {
		return image, fmt.Errorf("its path %.300q cannot be a repository", image.Repository)
	}
	return image, nil
}

func (r *reader) placeMirrored(dir string) string {
	for catalogue, target := range map[string]string{modulesPath: r.options.ModulesPath, "packages": "packages", "deckhouse-cli/plugins": "deckhouse-cli/plugins"} {
		below, under := oci.CutPath(dir, catalogue)
		if !under || below == "" {
			continue
		}
		target = oci.JoinPath(r.options.Repository, target)
		if name, _, _ := strings.Cut(below, "/"); !slices.Contains(r.Catalogues[target], name) {
			r.Catalogues[target] = append(r.Catalogues[target], name)
		}
		return oci.JoinPath(target, below)
	}
	return oci.JoinPath(r.options.Repository, dir)
}

// placePlain never guesses a repository: an image pushed under the wrong name is not found when it is needed.
func (r *reader) placePlain(l layout, entry v1.Descriptor, alone bool) (image Image, err error) {
	// The standard annotation holds a bare tag or a whole name, as the tool that wrote it pleases.
	name, source := cmp.Or(entry.Annotations[containerdName], entry.Annotations[v1.AnnotationRefName]), ""
	if image.Tag = name; strings.ContainsAny(name, "/:@") {
		named, err := reference.ParseNormalizedNamed(name)
		if err != nil {
			return image, fmt.Errorf("the name %.300q: %w", name, err)
		}
		image.Tag, source = "", named.Name()
		if tagged, ok := named.(reference.Tagged); ok {
			image.Tag = tagged.Tag()
		}
	}
	for _, prefix := range []string{r.options.From, platform.InClusterAddress} {
		if relative, under := oci.CutPath(source, prefix); under && source != "" && prefix != "" {
			image.Repository = oci.JoinPath(r.options.Repository, relative)
			return image, nil
		}
	}
	if image.Repository = r.options.Repository; !alone {
		image.Repository = oci.JoinPath(r.options.Repository, l.dir)
	}
	switch other := r.sources[image.Repository]; {
	case r.Unplaced != nil:
	case image.Repository == "" && source == "":
		r.Unplaced = fmt.Errorf("%s does not say which repository its images belong to: give it with --repository", l.index)
	case image.Repository == "":
		r.Unplaced = fmt.Errorf("%s names %s: say with --from which host and path to take off that name, or give --repository", l.index, source)
	case other != "" && source != "" && other != source:
		r.Unplaced = fmt.Errorf("%s and %s would both go to %s: use --from to keep their names apart", other, source, image.Repository)
	}
	r.sources[image.Repository] = cmp.Or(source, r.sources[image.Repository])
	if r.Unplaced != nil && source != "" {
		// It is only shown from here on, under a name that keeps its tags apart from the others'.
		_, image.Repository, _ = strings.Cut(source, "/")
	}
	return image, nil
}
