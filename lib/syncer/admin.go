package syncer

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/fill"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// maxRemovalRequest has room for every image that a cluster may have in use.
const maxRemovalRequest = 4 << 20

// addAdministration adds what `kubectl registry` asks for.
func (s *Syncer) addAdministration(mux *http.ServeMux) {
	mux.HandleFunc("GET "+holdings.Path, func(w http.ResponseWriter, r *http.Request) {
		sendJSON(w, s.holdings(r.Context()))
	})
	mux.HandleFunc("POST "+holdings.PushEndPath, func(w http.ResponseWriter, _ *http.Request) {
		s.store.EndPush()
		sendJSON(w, struct{}{})
	})
	mux.HandleFunc("POST "+holdings.RemovalPath, func(w http.ResponseWriter, r *http.Request) {
		var request holdings.RemovalRequest
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRemovalRequest)).Decode(&request); err != nil {
			oci.WriteError(w, oci.Errorf(oci.Unsupported, "read the request: %v", err).WithStatus(http.StatusBadRequest))
		} else if removal, err := s.removeByHand(r.Context(), request); err != nil {
			oci.WriteError(w, err)
		} else {
			sendJSON(w, removal)
		}
	})
}

func (s *Syncer) holdings(ctx context.Context) holdings.Report {
	var report holdings.Report
	var err error
	report.Needs, err = s.explainNeeds(ctx)
	report.NeedsError = describe(err)
	for _, repository := range s.store.Inventory().Repositories {
		if name, inside := oci.CutPath(repository.Name, platform.InClusterPath); inside {
			report.Images = append(report.Images, imagesOf(name, repository)...)
		}
	}
	return report
}

func imagesOf(name string, repository store.Repository) (images []holdings.Image) {
	tags, pushed, sizes := map[digest.Digest][]string{}, map[digest.Digest][]string{}, map[digest.Digest]int64{}
	for _, tag := range repository.Tags {
		if !tag.Removed {
			tags[tag.Digest] = append(tags[tag.Digest], tag.Name)
		}
		if !tag.Removed && tag.Pushed {
			pushed[tag.Digest] = append(pushed[tag.Digest], tag.Name)
		}
	}
	for _, held := range repository.Manifests {
		if held.Removed {
			continue
		}
		image := holdings.Image{Repository: name, Digest: held.Digest, Tags: tags[held.Digest], PushedTags: pushed[held.Digest], Pushed: held.Pushed, Whole: held.Whole}
		if held.Content != nil {
			for _, child := range held.Content.Children {
				image.Children = append(image.Children, child.Digest)
			}
			for _, blob := range held.Content.Blobs {
				sizes[held.Digest] += blob.Size
			}
		}
		images = append(images, image)
	}
	for i, image := range images {
		images[i].Size = sizes[image.Digest]
		for _, child := range image.Children {
			images[i].Size += sizes[child]
		}
	}
	return images
}

// explainNeeds lists what the replica is asked to hold, and why. Of a release whose list is not here yet, that is
// only the image with the list.
func (s *Syncer) explainNeeds(ctx context.Context) (needs []holdings.Need, err error) {
	st := s.snapshot()
	if st.config.Spec == nil {
		return nil, errors.New("RegistryStorage has not been read")
	}
	add := func(why string, refs []imageset.Ref) {
		for _, ref := range refs {
			needs = append(needs, holdings.Need{Image: ref.String(), Why: why})
		}
	}
	add(holdings.InUse, st.plan.InUse)
	add(holdings.Listed, st.plan.Images)
	err = st.plan.Invalid
	for _, release := range st.plan.Releases {
		images, unread := s.releases.Images(ctx, release)
		if add("part of the release "+release.Key, images); !errors.Is(unread, fill.ErrNotHeld) {
			err = errors.Join(err, unread)
		}
	}
	return needs, err
}

// removeByHand writes tombstones, which the other replicas take over. It works with publishing off.
func (s *Syncer) removeByHand(ctx context.Context, request holdings.RemovalRequest) (holdings.Removal, error) {
	if !s.snapshot().leads() {
		return holdings.Removal{}, oci.Errorf(oci.Unavailable, "the replica on %s is not the leader; try again", s.options.NodeName)
	}
	removal, err := holdings.PlanRemoval(s.holdings(ctx), request)
	if err != nil {
		return removal, oci.Errorf(oci.Denied, "nothing was removed: %v", err).WithStatus(http.StatusConflict)
	}
	if request.DryRun {
		return removal, nil
	}
	for _, name := range slices.Concat(removal.Untagged, removal.Deleted) {
		ref, err := imageset.ParseRef(name)
		switch {
		case err != nil:
		case ref.Tag != "":
			err = s.store.DeleteTag(fill.Stored(ref.Repository), ref.Tag)
		default:
			err = s.store.DeleteManifest(fill.Stored(ref.Repository), ref.Digest)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return removal, err
		}
		s.log.Info("removed by an administrator", "image", name)
	}
	return removal, nil
}
