package seed

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/google/renameio/v2"
	specs "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/platform"
)

// nameAnnotation is the name that containerd gives to an imported image.
const nameAnnotation = "io.containerd.image.name"

// maxUnpackedBytes bounds what Open writes to disk. A release for two architectures is under 200 MiB.
const maxUnpackedBytes = 2 << 30

// WriteArchive stores the release in a file. Equal releases give equal bytes.
func (r Release) WriteArchive(file string) (err error) {
	dir, err := os.MkdirTemp("", "registry-seed-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	images, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	for _, program := range Programs() {
		reference := Reference(platform.InClusterAddress, program, r.Version)
		names := map[string]string{nameAnnotation: reference, specs.AnnotationRefName: reference}
		if err := images.AppendIndex(r.Images[program], layout.WithAnnotations(names)); err != nil {
			return fmt.Errorf("store %s: %w", program, err)
		}
	}
	out, err := renameio.NewPendingFile(file, renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Cleanup()) }()
	if err := pack(out, os.DirFS(dir)); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}

// pack differs from tar.Writer.AddFS in leaving out times, owners and the umask.
func pack(w io.Writer, files fs.FS) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	return errors.Join(err, archive.Close())
}

// Open unpacks an archive into dir and checks every digest in it. The release reads its blobs from dir.
func Open(file, dir string) (Release, error) {
	release, err := open(file, dir)
	if err != nil {
		return Release{}, fmt.Errorf("%s is not a whole seed archive: %w", file, err)
	}
	return release, nil
}

func open(file, dir string) (Release, error) {
	if err := unpack(file, dir); err != nil {
		return Release{}, err
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return Release{}, errors.New("it holds no index.json")
	}
	listing, err := index.IndexManifest()
	if err != nil {
		return Release{}, err
	}
	release := Release{Images: map[string]v1.ImageIndex{}}
	for _, descriptor := range listing.Manifests {
		reference := descriptor.Annotations[nameAnnotation]
		program, version, ok := parseImported(reference)
		if !ok || release.Version != "" && version != release.Version {
			return Release{}, fmt.Errorf("image %q does not belong in it", reference)
		}
		image, err := index.ImageIndex(descriptor.Digest)
		if err == nil {
			err = validate.Index(image)
		}
		if err != nil {
			return Release{}, fmt.Errorf("%s is damaged: %w", program, err)
		}
		release.Version, release.Images[program] = version, image
	}
	for _, program := range Programs() {
		if release.Images[program] == nil {
			return Release{}, fmt.Errorf("it lacks %s", program)
		}
	}
	return release, nil
}

func unpack(file, dir string) (err error) {
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	room := int64(maxUnpackedBytes)
	for archive := tar.NewReader(in); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if room -= header.Size; room < 0 {
			return fmt.Errorf("it holds more than %d GiB", maxUnpackedBytes>>30)
		}
		if err := root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
			return err
		}
		out, err := root.Create(header.Name)
		if err != nil {
			return err
		}
		_, err = io.Copy(out, archive)
		if err := errors.Join(err, out.Close()); err != nil {
			return err
		}
	}
}
