// Package holdings is what a replica tells an administrator about its images, and decides what a removal by hand
// may take. It does no I/O.
package holdings

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
)

// Paths on a replica's read listener, for the sync account.
const (
	// Path answers GET with a Report.
	Path = "/replication/v1/holdings"
	// RemovalPath takes a POST of a RemovalRequest on the leader, and answers with a Removal.
	RemovalPath = "/replication/v1/removals"
	// PushEndPath takes an empty POST from a pusher that is done, so that a collection need not wait for it.
	PushEndPath = "/replication/v1/push-end"
)

// Image is a manifest in a repository below the primary's path.
type Image struct {
	Repository string        `json:"repository"`
	Digest     digest.Digest `json:"digest"`
	Tags       []string      `json:"tags,omitempty"`
	// PushedTags are those of Tags that a pusher wrote.
	PushedTags []string `json:"pushedTags,omitempty"`
	// Size counts layers that are shared with other images too.
	Size   int64 `json:"size"`
	Pushed bool  `json:"pushed"`
	// Whole says that all its parts are on the disk.
	Whole    bool            `json:"whole"`
	Children []digest.Digest `json:"children,omitempty"`
}

// Ref names the image by digest.
func (i Image) Ref() imageset.Ref { return imageset.Ref{Repository: i.Repository, Digest: i.Digest} }

// Names returns its tags, less the one that `d8 mirror` makes of its digest.
func (i Image) Names() []string {
	return slices.DeleteFunc(slices.Clone(i.Tags), func(tag string) bool { return tag == i.Digest.Encoded() })
}

// Need is an image that the cluster relies on.
type Need struct {
	// Image is in the form of storage.source.images.
	Image string `json:"image"`
	// Why completes "the image is".
	Why string `json:"why"`
}

// Reasons for a need. That of a release is worded with its name.
const (
	InUse  = "in use by a workload"
	Listed = "listed in storage.source.images"
)

// Report is one replica's account.
type Report struct {
	Images []Image `json:"images"`
	Needs  []Need  `json:"needs"`
	// NeedsError says why Needs may be short.
	NeedsError string `json:"needsError,omitempty"`
}

// Index finds images by tag and by digest, under names in the form of Need.Image.
type Index map[string]Image

// Index returns the report's index.
func (r Report) Index() Index {
	index := Index{}
	for _, image := range r.Images {
		index[image.Ref().String()] = image
		for _, tag := range image.Tags {
			index[imageset.Ref{Repository: image.Repository, Tag: tag}.String()] = image
		}
	}
	return index
}

// Row is an image across the replicas.
type Row struct {
	Image
	// Replicas hold it whole.
	Replicas []string `json:"replicas"`
	// Needed is why the cluster relies on it, if it does.
	Needed string `json:"needed,omitempty"`
}

// Merge lists the images of all reports, which are by node. What is only part of an index is left out.
func Merge(reports map[string]Report) []Row {
	rows, parts := map[imageset.Ref]*Row{}, map[imageset.Ref]bool{}
	for _, node := range slices.Sorted(maps.Keys(reports)) {
		report := reports[node]
		for _, image := range report.Images {
			row := rows[image.Ref()]
			if row == nil {
				row = &Row{Image: image, Replicas: []string{}}
				rows[image.Ref()] = row
			}
			row.Tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(row.Tags, image.Tags))))
			row.Pushed, row.Whole, row.Size = row.Pushed || image.Pushed, row.Whole || image.Whole, max(row.Size, image.Size)
			if image.Whole {
				row.Replicas = append(row.Replicas, node)
			}
			for _, child := range image.Children {
				parts[imageset.Ref{Repository: image.Repository, Digest: child}] = true
			}
		}
		index := report.Index()
		for _, need := range report.Needs {
			if image, held := index[need.Image]; held {
				rows[image.Ref()].Needed = cmp.Or(rows[image.Ref()].Needed, need.Why)
			}
		}
	}
	merged := []Row{}
	for _, ref := range slices.SortedFunc(maps.Keys(rows), imageset.Compare) {
		if row := rows[ref]; !parts[ref] || len(row.Tags) > 0 || row.Needed != "" {
			merged = append(merged, *row)
		}
	}
	return merged
}

// Lack is a needed image that some replicas do not hold whole.
type Lack struct {
	Need
	MissingOn []string `json:"missingOn"`
}

// Missing lists what the replicas lack. One that lacks a release's own image cannot know its parts, so each is
// held against the needs of all.
func Missing(reports map[string]Report) []Lack {
	nodes := slices.Sorted(maps.Keys(reports))
	needs, indexes := map[string]Need{}, map[string]Index{}
	for _, node := range nodes {
		indexes[node] = reports[node].Index()
		for _, need := range reports[node].Needs {
			needs[need.Image] = cmp.Or(needs[need.Image], need)
		}
	}
	lacks := []Lack{}
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		lacking := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return indexes[node][name].Whole })
		if len(lacking) > 0 {
			lacks = append(lacks, Lack{needs[name], lacking})
		}
	}
	return lacks
}

// Pushed returns what was pushed to any of the replicas.
func Pushed(reports map[string]Report) (pushed []Image) {
	for _, report := range reports {
		for _, image := range report.Images {
			if image.Pushed {
				// A replica may also have cached a tag for it, which is not replicated.
				image.Tags = image.PushedTags
				pushed = append(pushed, image)
			}
		}
	}
	return pushed
}

// Holds reports whether the replica has all the images whole, as pushed ones, under their tags.
func (r Report) Holds(images []Image) bool {
	index := r.Index()
	return !slices.ContainsFunc(images, func(image Image) bool {
		held := index[image.Ref().String()]
		return !held.Whole || !held.Pushed || slices.ContainsFunc(image.Tags, func(tag string) bool { return !slices.Contains(held.PushedTags, tag) })
	})
}
