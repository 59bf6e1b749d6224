package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/platform"
)

// MaxListedImages is the most entries of storage.source.images.
const MaxListedImages = 10000

var sizePattern = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?(E|P|T|G|M|k|Ei|Pi|Ti|Gi|Mi|Ki)?$`)

// CleanConfig returns the canonical form of a RegistryConfig spec. It leaves its argument as it is.
func CleanConfig(typed v1alpha1.RegistryConfigSpec) (v1alpha1.RegistryConfigSpec, error) {
	config := *typed.DeepCopy()
	if config.Mode != v1alpha1.ModeManaged {
		return config, nil
	}
	switch {
	case config.Primary.Upstream != nil:
		upstream, err := address.CleanUpstream(*config.Primary.Upstream)
		if err != nil {
			return config, fmt.Errorf("primary.upstream.%w", err)
		}
		config.Primary.Upstream = &upstream
	case !config.Storage.Cache:
		return config, errors.New("storage.cache: must be true without primary.upstream")
	case config.Storage.Source == nil:
		return config, errors.New("storage.source: is required without primary.upstream")
	}
	if err := cleanStorage(&config.Storage, config.Primary.Upstream); err != nil {
		return config, fmt.Errorf("storage.%w", err)
	}
	return config, nil
}

func cleanStorage(storage *v1alpha1.StorageConfig, upstream *v1alpha1.Upstream) (err error) {
	if storage.Size, err = cleanSize(storage.Size); err != nil {
		return fmt.Errorf("size: %w", err)
	}
	collection := &storage.GarbageCollection
	if collection.Schedule = strings.Join(strings.Fields(address.Trim(collection.Schedule)), " "); collection.Schedule != "" {
		if _, err := ParseSchedule(collection.Schedule); err != nil {
			return fmt.Errorf("garbageCollection.schedule: %w", err)
		}
	}
	source := storage.Source
	switch {
	case source == nil:
		return nil
	case source.ExpectedDigests < 0:
		return errors.New("source.expectedDigests: cannot be negative")
	case len(source.Images) > MaxListedImages:
		return fmt.Errorf("source.images: %d are listed, and the limit is %d", len(source.Images), MaxListedImages)
	}
	source.BundleRef = address.Trim(source.BundleRef)
	for i, image := range source.Images {
		if source.Images[i], err = cleanImage(image, upstream); err != nil {
			return fmt.Errorf("source.images[%d]: %w", i, err)
		}
	}
	slices.Sort(source.Images)
	source.Images = slices.Compact(source.Images)
	return nil
}

func cleanImage(typed string, upstream *v1alpha1.Upstream) (string, error) {
	image := address.Trim(typed)
	ref, err := imageset.ParseRef(image)
	// The full name would stop making sense when the upstream is changed or removed.
	prefixes := []string{platform.InClusterAddress}
	if upstream != nil {
		prefixes = append(prefixes, upstream.Host+upstream.Path)
	}
	for _, prefix := range prefixes {
		// The canonical form is parsed again later, so it must pass too.
		for _, form := range []string{image, ref.String()} {
			if rest, full := strings.CutPrefix(form, prefix); full && strings.IndexAny(rest, "/:@") == 0 {
				return "", fmt.Errorf("images are named below the upstream's path: write %.200q", strings.TrimPrefix(rest, "/"))
			}
		}
	}
	return ref.String(), err
}

func cleanSize(typed string) (string, error) {
	size := strings.Join(strings.Fields(address.Trim(typed)), "")
	if _, err := resource.ParseQuantity(size); size != "" && (err != nil || !sizePattern.MatchString(size)) {
		return "", fmt.Errorf("%.40q is not a size such as 50Gi or 500M", typed)
	}
	return size, nil
}

// ParseSchedule reads five cron fields, in UTC.
func ParseSchedule(schedule string) (cron.Schedule, error) {
	if fields := len(strings.Fields(schedule)); fields != 5 {
		return nil, fmt.Errorf("%.60q has %d fields, and needs five: minute, hour, day, month, weekday", schedule, fields)
	}
	parsed, err := cron.ParseStandard("CRON_TZ=UTC " + schedule)
	if err != nil {
		return nil, fmt.Errorf("%.60q: %w", schedule, err)
	}
	if parsed.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("%.60q names a day that never comes", schedule)
	}
	return parsed, nil
}
