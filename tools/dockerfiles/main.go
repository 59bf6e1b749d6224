// Command dockerfiles writes the Dockerfile of each image, from one template and with the build tags that
// every other build of its programs uses.
package main

import (
	"bytes"
	_ "embed"
	"log"
	"os"
	"path/filepath"
	"text/template"

	"example.com/registry/lib/platform"
)

//go:embed Dockerfile.tmpl
var text string

type image struct {
	Name     string
	Programs []string
}

func main() {
	dockerfile := template.Must(template.New("").Funcs(template.FuncMap{"tags": platform.BuildTags}).Parse(text))
	for _, image := range []image{
		{"kubectl-registry", []string{"kubectl-registry"}},
		{"registry-agent", []string{"registry-agent"}},
		{"registry-controller", []string{"registry-controller"}},
		{"registry-syncer", []string{"registry-syncer", platform.InstallerProgram}},
	} {
		var content bytes.Buffer
		if err := dockerfile.Execute(&content, image); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join("images", image.Name, "Dockerfile"), content.Bytes(), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
