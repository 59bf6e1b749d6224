// Command resourcedocs writes the reference of the resources from their CRDs. `make generate` runs it.
package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"example.com/registry"
)

const heading = `# Resources

<!-- Written by make generate from crds/. Edit the comments in lib/api. -->

The module's settings are in [configuration.md](configuration.md); these objects are what it makes of them, and what it
reports. A field marked required is needed only when its parent is there. ` + "`kubectl explain`" + ` shows the same text.
`

type schema = apiextensions.JSONSchemaProps

func main() {
	text, err := render()
	if err == nil {
		err = os.WriteFile("docs/resources.md", []byte(text), 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "resourcedocs:", err)
		os.Exit(1)
	}
}

func render() (string, error) {
	files, err := fs.Glob(registry.CRDs, "crds/*.yaml")
	if err != nil {
		return "", err
	}
	var index, body strings.Builder
	index.WriteString(heading + "\n| Kind | Short name | Scope |\n|---|---|---|\n")
	for _, file := range files {
		manifest, err := registry.CRDs.ReadFile(file)
		if err != nil {
			return "", err
		}
		var crd apiextensions.CustomResourceDefinition
		if err := yaml.Unmarshal(manifest, &crd); err != nil {
			return "", fmt.Errorf("%s: %w", file, err)
		}
		names := crd.Spec.Names
		fmt.Fprintf(&index, "| [%s](#%s) | `%s` | %s |\n", names.Kind, strings.ToLower(names.Kind), strings.Join(names.ShortNames, "`, `"), crd.Spec.Scope)
		fmt.Fprintf(&body, "\n## %s\n", names.Kind)
		for _, version := range crd.Spec.Versions {
			root := *version.Schema.OpenAPIV3Schema
			fmt.Fprintf(&body, "\n`apiVersion: %s/%s`\n\n%s\n", crd.Spec.Group, version.Name, root.Description)
			for _, part := range []string{"spec", "status"} {
				body.WriteString("\n| Field | Type | Meaning |\n|---|---|---|\n")
				writeField(&body, part, root.Properties[part], slices.Contains(root.Required, part))
			}
		}
	}
	return index.String() + body.String(), nil
}

func writeField(out *strings.Builder, path string, field schema, required bool) {
	kind := typeOf(field)
	if required {
		kind += ", required"
	}
	element, elementPath := field, path
	if field.Items != nil {
		element, elementPath = *field.Items.Schema, path+"[]"
	}
	meaning := append([]string{cmp.Or(field.Description, element.Description)}, limits(field)...)
	if field.Items != nil {
		meaning = append(meaning, limits(element)...)
	}
	cell := strings.ReplaceAll(strings.Join(strings.Fields(strings.Join(meaning, " ")), " "), "|", `\|`)
	fmt.Fprintf(out, "| `%s` | %s | %s |\n", path, kind, cell)
	for _, name := range slices.Sorted(maps.Keys(element.Properties)) {
		writeField(out, elementPath+"."+name, element.Properties[name], slices.Contains(element.Required, name))
	}
}

func typeOf(field schema) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case field.Format == "date-time":
		return "time"
	}
	return cmp.Or(field.Type, "any")
}

// limits returns what the API server enforces, as sentences.
func limits(field schema) (sentences []string) {
	add := func(format string, value any) { sentences = append(sentences, fmt.Sprintf(format, value)) }
	code := func(value apiextensions.JSON) string { return "`" + strings.Trim(string(value.Raw), `"`) + "`" }
	var allowed []string
	for _, value := range field.Enum {
		allowed = append(allowed, code(value))
	}
	if len(allowed) > 0 {
		add("One of %s.", strings.Join(allowed, ", "))
	}
	if field.Default != nil {
		add("Default %s.", code(*field.Default))
	}
	if field.Minimum != nil {
		add("At least %v.", *field.Minimum)
	}
	if field.Maximum != nil {
		add("At most %v.", *field.Maximum)
	}
	if field.MinLength != nil {
		add("Length at least %d.", *field.MinLength)
	}
	if field.MaxLength != nil {
		add("Length at most %d.", *field.MaxLength)
	}
	if field.MaxItems != nil {
		add("At most %d items.", *field.MaxItems)
	}
	if field.Pattern != "" {
		add("Matches `%s`.", field.Pattern)
	}
	for _, rule := range field.XValidations {
		add("Checked: %s.", strings.TrimSuffix(cmp.Or(rule.Message, "`"+rule.Rule+"`"), "."))
	}
	return sentences
}
