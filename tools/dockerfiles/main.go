// Command dockerfiles writes the Dockerfile of each program that it is given, from one template and with the
// build tags that every other build of the program uses.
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

func main() {
	dockerfile := template.Must(template.New("").Parse(text))
	for _, name := range os.Args[1:] {
		var content bytes.Buffer
		if err := dockerfile.Execute(&content, struct{ Name, Tags string }{name, platform.BuildTags(name)}); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join("images", name, "Dockerfile"), content.Bytes(), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
