package replicate

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/store"
)

// An inventory is sorted by name and digest. A tombstone may stand beside a later record of the same name.

func find(inventory *store.Inventory, name string) store.Repository {
	i, found := slices.BinarySearchFunc(inventory.Repositories, name, func(r store.Repository, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return store.Repository{}
	}
	return inventory.Repositories[i]
}

// image returns a repository's record of a manifest, and whether it has one that is not a tombstone.
func image(repository store.Repository, dgst digest.Digest) (store.Image, bool) {
	images := repository.Manifests
	i, _ := slices.BinarySearchFunc(images, dgst, func(image store.Image, dgst digest.Digest) int { return cmp.Compare(image.Digest, dgst) })
	for ; i < len(images) && images[i].Digest == dgst; i++ {
		if !images[i].Removed {
			return images[i], true
		}
	}
	return store.Image{}, false
}

func whole(repository store.Repository, dgst digest.Digest) bool {
	held, _ := image(repository, dgst)
	return held.Whole
}

// tagged returns a tag's record, or the zero value.
func tagged(repository store.Repository, name string) store.TagRecord {
	tags := repository.Tags
	i, _ := slices.BinarySearchFunc(tags, name, func(tag store.TagRecord, name string) int { return cmp.Compare(tag.Name, name) })
	for ; i < len(tags) && tags[i].Name == name; i++ {
		if !tags[i].Removed {
			return tags[i]
		}
	}
	return store.TagRecord{}
}

// singleCopies counts the pushed images of a store that are whole there and on none of its peers.
// One that a peer has collected is garbage which this replica has yet to collect, and does not count.
func singleCopies(own *store.Inventory, peers []*store.Inventory) int {
	count := 0
	for _, repository := range own.Repositories {
		for _, held := range repository.Manifests {
			if held.Pushed && held.Whole && !slices.ContainsFunc(peers, func(peer *store.Inventory) bool {
				stamp, collected := peer.Collected[repository.Name+"@"+string(held.Digest)]
				return whole(find(peer, repository.Name), held.Digest) || (collected && stamp.Compare(held.Stamp) >= 0)
			}) {
				count++
			}
		}
	}
	return count
}
