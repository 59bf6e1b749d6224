// Package usage finds out which primary images the cluster's workloads name, and by which of their names.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

const (
	// MaxImages is the most primary images in use that are tracked. Past it the set counts as unknown.
	MaxImages = 5000
	// MaxImageBytes bounds their names in the same way, since the summary must fit a ConfigMap's 1 MiB.
	MaxImageBytes = 768 << 10
	// maxExamples bounds the lists that are only shown or sampled.
	maxExamples = 8
)

// Workload is a pod or an object with a pod template.
type Workload struct {
	Kind      string
	Namespace string
	Name      string
	// Own marks the module's own workloads, which need the store to hold their images but hold nothing back.
	Own bool
	// Finished marks a pod or Job that will not start a container again.
	Finished bool
	Images   []Image
}

// Image is the image of one container.
type Image struct {
	Name string
	// Pulled is set when the container has the image on its node.
	Pulled bool
	// Always is set when the container pulls on every start.
	Always bool
}

// Names are the outside names of the primary set.
type Names struct {
	// Current are the upstream in effect and its mirrors.
	Current []v1alpha1.Alias `json:"current,omitempty"`
	// Former were that once, and are still answered.
	Former []v1alpha1.Alias `json:"former,omitempty"`
}

// All returns the current names, then the former ones.
func (n Names) All() []v1alpha1.Alias { return slices.Concat(n.Current, n.Former) }

// Equal reports whether a count made for n holds for other.
func (n Names) Equal(other Names) bool {
	return slices.Equal(n.Current, other.Current) && slices.Equal(n.Former, other.Former)
}

// References counts objects and names the first few.
type References struct {
	Count    int32    `json:"count"`
	Examples []string `json:"examples,omitempty"`
}

// String lists the examples.
func (r References) String() string {
	if int(r.Count) > len(r.Examples) {
		return strings.Join(r.Examples, ", ") + " and more"
	}
	return strings.Join(r.Examples, ", ")
}

func (r *References) add(w Workload) {
	r.Count++
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, w.Kind+" "+w.Namespace+"/"+w.Name)
	}
}

// Summary is the result of a count. Images are relative to the primary's path, and sorted.
type Summary struct {
	// Names are those that it was counted for.
	Names Names `json:"names"`
	// Images are all primary images that are named. With TooMany they are past a limit, and it is empty.
	Images  []string `json:"images,omitempty"`
	TooMany bool     `json:"tooMany,omitempty"`
	// Running is a sample of the images that are known to exist, since a container has pulled them.
	Running []string `json:"running,omitempty"`
	// UsedNames are the outside names that some workload uses.
	UsedNames []v1alpha1.Alias `json:"usedNames,omitempty"`
	// Upstream are the platform's objects that would still pull by a current name.
	Upstream References `json:"upstream"`
	// InCluster are the objects, in any namespace, that name the in-cluster address. Its count stops at one more
	// than the examples, or else every pod that came or went would change the summary and cost a write.
	InCluster References `json:"inCluster"`
}

// Count sums up the workloads.
func Count(workloads []Workload, names Names) Summary {
	summary := Summary{Names: names}
	inCluster := v1alpha1.Alias{Host: platform.InClusterHost, Path: "/" + platform.InClusterPath}
	resolver := resolver{aliases: append(names.All(), inCluster), known: map[string]*primaryImage{}}
	images, running, used := map[string]bool{}, map[string]bool{}, map[v1alpha1.Alias]bool{}

	for _, workload := range slices.SortedFunc(slices.Values(workloads), func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		var pullsUpstream, namesInCluster bool
		for _, image := range workload.Images {
			primary := resolver.resolve(image.Name)
			if primary == nil {
				continue
			}
			images[primary.relative], used[primary.alias] = true, true
			if workload.Own || workload.Finished {
				continue
			}
			if image.Pulled {
				running[primary.relative] = true
			}
			namesInCluster = namesInCluster || primary.alias == inCluster
			pullsUpstream = pullsUpstream || (!image.Pulled || image.Always) && slices.Contains(names.Current, primary.alias)
		}
		if namesInCluster && summary.InCluster.Count <= maxExamples {
			summary.InCluster.add(workload)
		}
		if pullsUpstream && (workload.Namespace == "kube-system" || strings.HasPrefix(workload.Namespace, "d8-")) {
			summary.Upstream.add(workload)
		}
	}

	size := 0
	for image := range images {
		size += len(image)
	}
	if summary.TooMany = len(images) > MaxImages || size > MaxImageBytes; !summary.TooMany {
		summary.Images = slices.Sorted(maps.Keys(images))
	}
	summary.Running = Sample(slices.Sorted(maps.Keys(running)))
	summary.UsedNames = slices.DeleteFunc(names.All(), func(alias v1alpha1.Alias) bool { return !used[alias] })
	return summary
}

// Sample returns a few images, spread over the list.
func Sample(images []string) []string {
	var sample []string
	count := min(len(images), maxExamples)
	for i := range count {
		sample = append(sample, images[i*len(images)/count])
	}
	return sample
}

type primaryImage struct {
	alias    v1alpha1.Alias
	relative string
}

// resolver remembers its answers, since thousands of pods name the same few images.
type resolver struct {
	aliases []v1alpha1.Alias
	known   map[string]*primaryImage
}

func (r resolver) resolve(image string) *primaryImage {
	primary, known := r.known[image]
	if !known {
		primary = r.parse(image)
		r.known[image] = primary
	}
	return primary
}

// parse finds the alias with the longest path that the image lies under.
func (r resolver) parse(image string) (primary *primaryImage) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil
	}
	var ref imageset.Ref
	if pinned, ok := named.(reference.Digested); ok {
		ref.Digest = pinned.Digest()
	} else if tagged, ok := named.(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
	}
	host := address.HostKey(reference.Domain(named))
	for _, alias := range r.aliases {
		relative, under := oci.CutPath(reference.Path(named), strings.TrimPrefix(alias.Path, "/"))
		if under && host == address.HostKey(alias.Host) && (primary == nil || len(alias.Path) > len(primary.alias.Path)) {
			ref.Repository = relative
			primary = &primaryImage{alias, ref.String()}
		}
	}
	return primary
}
