package nodeinstall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	images "github.com/containerd/containerd/api/services/images/v1"
	leases "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// Labels of an image. The kubelet never collects a pinned one, where containerd knows that label.
const (
	pinnedLabel     = "io.cri-containerd.pinned"
	pinnedByUsLabel = "registry.deckhouse.io/pinned"
)

// Labels of a lease. It keeps an image's content on disk when the image is removed all the same,
// and records enough to bring the image back with no registry.
const (
	leaseImage     = "registry.deckhouse.io/image"
	leaseMediaType = "registry.deckhouse.io/media-type"
	leaseDigest    = "registry.deckhouse.io/digest"
	leaseSize      = "registry.deckhouse.io/size"
)

// keeper holds on to the images that the pull path itself runs from.
type keeper struct {
	runtime
	// held are our leases as they were found, and kept are the ones still wanted.
	held []*leases.Lease
	kept map[string]string
}

func (r runtime) keeper(ctx context.Context) (*keeper, error) {
	list, err := r.leases.List(ctx, &leases.ListRequest{Filters: []string{`labels."` + leaseImage + `"`}})
	if err != nil {
		return nil, fmt.Errorf("list containerd's leases: %w", err)
	}
	return &keeper{runtime: r, held: list.GetLeases(), kept: map[string]string{}}, nil
}

// keep pins an image, first restoring it from the node's disk if it was removed. It reports
// false if the node never had it.
func (k *keeper) keep(ctx context.Context, name reference.Named) (present bool, err error) {
	image, err := k.find(ctx, name.String())
	if image == nil {
		return false, err
	}
	target := image.GetTarget()
	id := "deckhouse-registry-" + digest.FromString(image.GetName() + "@" + target.GetDigest()).Encoded()[:32]
	k.kept[id] = image.GetName()
	if !slices.ContainsFunc(k.held, func(lease *leases.Lease) bool { return lease.GetID() == id }) {
		_, err := k.leases.Create(ctx, &leases.CreateRequest{ID: id, Labels: map[string]string{
			leaseImage: image.GetName(), leaseMediaType: target.GetMediaType(),
			leaseDigest: target.GetDigest(), leaseSize: strconv.FormatInt(target.GetSize(), 10),
		}})
		if err != nil && status.Code(err) != codes.AlreadyExists {
			return true, err
		}
	}
	if err := k.attach(ctx, id, target.GetDigest()); err != nil || image.GetLabels()[pinnedLabel] != "" {
		return true, err
	}
	return true, k.label(ctx, image, "pinned")
}

// attach puts an image's root under a lease. containerd keeps all that the root refers to, unpacked layers included.
func (k *keeper) attach(ctx context.Context, lease, root string) error {
	attached, err := k.leases.ListResources(ctx, &leases.ListResourcesRequest{ID: lease})
	if err == nil && len(attached.GetResources()) == 0 {
		_, err = k.leases.AddResource(ctx, &leases.AddResourceRequest{ID: lease, Resource: &leases.Resource{ID: root, Type: "content"}})
	}
	return err
}

func (k *keeper) find(ctx context.Context, name string) (*images.Image, error) {
	found, err := k.images.Get(ctx, &images.GetImageRequest{Name: name})
	if status.Code(err) != codes.NotFound {
		return found.GetImage(), err
	}
	i := slices.IndexFunc(k.held, func(lease *leases.Lease) bool { return lease.GetLabels()[leaseImage] == name })
	if i < 0 {
		return nil, nil
	}
	labels := k.held[i].GetLabels()
	size, err := strconv.ParseInt(labels[leaseSize], 10, 64)
	if err != nil {
		return nil, fmt.Errorf("lease %s: %w", k.held[i].GetID(), err)
	}
	created, err := k.images.Create(ctx, &images.CreateImageRequest{Image: &images.Image{
		Name:   name,
		Labels: map[string]string{"io.cri-containerd.image": "managed", pinnedLabel: "pinned", pinnedByUsLabel: "pinned"},
		Target: &types.Descriptor{MediaType: labels[leaseMediaType], Digest: labels[leaseDigest], Size: size},
	}})
	return created.GetImage(), err
}

// label sets both pin labels; an empty value removes them.
func (k *keeper) label(ctx context.Context, image *images.Image, value string) error {
	_, err := k.images.Update(ctx, &images.UpdateImageRequest{
		Image: &images.Image{
			Name:   image.GetName(),
			Labels: map[string]string{pinnedLabel: value, pinnedByUsLabel: value},
			// The mask leaves the target alone, but containerd 2 crashes on a request without one.
			Target: image.GetTarget(),
		},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"labels." + pinnedLabel, "labels." + pinnedByUsLabel}},
	})
	return err
}

// releaseOthers lets go of every image that keep was not called for. It leaves others' pins alone.
func (k *keeper) releaseOthers(ctx context.Context) error {
	var failures []error
	for _, lease := range k.held {
		if k.kept[lease.GetID()] == "" {
			failures = append(failures, k.release(ctx, lease))
		}
	}
	return errors.Join(failures...)
}

func (k *keeper) release(ctx context.Context, lease *leases.Lease) error {
	name := lease.GetLabels()[leaseImage]
	found, err := k.images.Get(ctx, &images.GetImageRequest{Name: name})
	if err != nil && status.Code(err) != codes.NotFound {
		return err
	}
	if found.GetImage().GetLabels()[pinnedByUsLabel] != "" && !slices.Contains(slices.Collect(maps.Values(k.kept)), name) {
		if err := k.label(ctx, found.GetImage(), ""); err != nil {
			return err
		}
	}
	_, err = k.leases.Delete(ctx, &leases.DeleteRequest{ID: lease.GetID()})
	return err
}
