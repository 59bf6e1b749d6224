package fill

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/process"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// registry is an upstream or a peer.
type registry struct{ *replica.Virtual }

func newRegistry(t *testing.T) *registry {
	return &registry{replica.StartVirtual(t, replica.Options{})}
}

func group(registries ...*registry) *upstream.Group {
	var replicas []*replica.Virtual
	for _, r := range registries {
		replicas = append(replicas, r.Virtual)
	}
	return replica.VirtualGroup(cache.Anywhere, replicas...)
}

func leading(registries ...*registry) Sources {
	return Sources{Leading: true, Origin: &Source{Registry: group(registries...)}}
}

func (r *registry) images(t *testing.T, repository, seed string, count int) (images []storetest.Image) {
	base := storetest.Bytes("base", 2000)
	for i := range count {
		name := fmt.Sprint(seed, i)
		images = append(images, storetest.New(name, base, storetest.Bytes(name, 1000)).Push(t, r.Store, Stored(repository), ""))
	}
	return images
}

// carrier publishes an image that holds one file.
func (r *registry) carrier(t *testing.T, repository, tag, file, content string) storetest.Image {
	packed, err := fixture.FilesLayer(map[string][]byte{file: []byte(content)}).Uncompressed()
	require.NoError(t, err)
	layer, err := io.ReadAll(packed)
	require.NoError(t, err)
	return storetest.New(repository+tag, layer).Push(t, r.Store, Stored(repository), tag)
}

const platformList = "deckhouse/modules/images_digests.json"

func listOf(images []storetest.Image) string {
	var members []string
	for i, image := range images {
		members = append(members, fmt.Sprintf(`"image%d": %q`, i, image.Digest))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// release publishes a platform version and the images that it lists.
func (r *registry) release(t *testing.T, version string, count int) (Release, []storetest.Image) {
	images := r.images(t, "", version, count)
	r.carrier(t, "", version, platformList, `{"module": `+listOf(images)+`}`)
	return platformRelease(version), images
}

func platformRelease(version string) Release {
	return Release{Key: version, Image: imageset.Ref{Tag: version}, Kind: imageset.Platform}
}

// alone is the Holdings of a replica with no peers.
type alone struct{}

func (alone) Holds(imageset.Ref) (digest.Digest, bool) { return "", false }
func (alone) Begun(imageset.Ref) digest.Digest         { return "" }
func (alone) Tag(imageset.Ref) store.TagRecord         { return store.TagRecord{} }
func (alone) Tags(string) []string                     { return nil }
func (alone) Changed() <-chan struct{}                 { return nil }

type running struct {
	*Filler
	t    *testing.T
	path string
	stop func()
}

func run(t *testing.T, options store.Options, plan Plan, sources Sources) running {
	if options.Path == "" {
		options.Path = t.TempDir()
	}
	s := storetest.Open(t, options)
	f := New(NewCopier(s, func(int64) {}), NewReleases(s), alone{}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	f.Update(plan, sources)
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	done.Go(func() { f.Run(ctx) })
	stop := func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return running{Filler: f, t: t, path: options.Path, stop: stop}
}

func (r running) await(wanted func(Report) bool) (report Report) {
	r.t.Helper()
	require.NoError(r.t, process.Poll(r.t.Context(), func(context.Context) error {
		if report, _ = r.Report(); !wanted(report) {
			return fmt.Errorf("the report is %+v", report)
		}
		return nil
	}))
	return report
}

// settle waits for a survey that begins after now, with nothing being copied.
func (r running) settle() Report {
	r.t.Helper()
	first := r.await(func(report Report) bool { return report.Set != "" && !r.copier.Busy() })
	return r.await(func(report Report) bool { return report.SurveyedAt.After(first.SurveyedAt) && !r.copier.Busy() })
}

func full(report Report) bool    { return report.Full }
func failing(report Report) bool { return report.Err != nil }
