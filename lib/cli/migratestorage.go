package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/printers"

	"example.com/registry/lib/migrate"
)

func migrateStorageCommand(s *session) *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "migrate-storage [RESOURCE...]",
		Short: "Store objects again, so that an old encryption key or CRD version can be retired",
		Long: `Store objects again, so that an old encryption key or CRD version can be retired.

With no RESOURCE it takes the module's five kinds, its ModuleConfig and its Secrets, Helm's included.
A RESOURCE stands for all its objects in the cluster. No content changes, and what is current is not
written. Once every object of a CRD is done, its status.storedVersions is trimmed.
The command can be interrupted and run again.`,
		Example: `  # After every API server has the new key first in its list
  kubectl registry migrate-storage

  # Would each Secret of the cluster take the write?
  kubectl registry migrate-storage --dry-run secrets`,
		RunE: func(command *cobra.Command, resources []string) error {
			config, err := s.restConfig()
			if err != nil {
				return err
			}
			migrator, err := migrate.New(config)
			if err != nil {
				return err
			}
			selections, err := s.selections(command.Context(), migrator, resources)
			if err != nil {
				return err
			}
			table := printers.GetNewTabWriter(s.Out)
			rows := []string{"RESOURCE\tSELECTOR\tOBJECTS\tREWRITTEN\tFAILED\tRETIRED VERSIONS"}
			var failures []error
			for _, selection := range selections {
				s.say("visiting " + selection.Resource.GroupResource().String())
				result, err := migrator.Rewrite(command.Context(), selection, dryRun)
				if command.Context().Err() != nil {
					return errors.New("interrupted; run the command again before you remove a key")
				}
				if failures = append(failures, err); err == nil || result.Objects > 0 {
					rows = append(rows, migrationRow(selection, result, dryRun))
				}
			}
			if dryRun {
				s.say("This was a dry run: nothing was written or retired.")
			}
			_, err = fmt.Fprintln(table, strings.Join(rows, "\n"))
			return errors.Join(errors.Join(failures...), err, table.Flush())
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "Count the objects and check that each write would be allowed")
	return command
}

func migrationRow(selection migrate.Selection, result migrate.Result, dryRun bool) string {
	rewritten := strconv.Itoa(result.Rewritten)
	if dryRun {
		// The API server does not tell how an object is stored.
		rewritten = ""
	}
	cells := []string{
		selection.Resource.GroupResource().String(), selection.Labels + selection.Fields,
		strconv.Itoa(result.Objects), rewritten, strconv.Itoa(result.Failed), strings.Join(result.Retired, ","),
	}
	for i, cell := range cells {
		if cell == "" {
			cells[i] = "-"
		}
	}
	return strings.Join(cells, "\t")
}

// selections resolves names as kubectl does, all of them before anything is written.
func (s *session) selections(ctx context.Context, migrator *migrate.Migrator, resources []string) (selections []migrate.Selection, err error) {
	if len(resources) == 0 {
		return migrator.ModuleObjects(ctx)
	}
	mapper, err := s.kubeFlags.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	for _, name := range strings.FieldsFunc(strings.ToLower(strings.Join(resources, ",")), func(r rune) bool { return r == ',' || r == ' ' }) {
		resource, err := resolveResource(mapper, name)
		if err != nil {
			return nil, err
		}
		if selection := (migrate.Selection{Resource: resource}); !slices.Contains(selections, selection) {
			selections = append(selections, selection)
		}
	}
	if len(selections) == 0 {
		return nil, errors.New("a RESOURCE cannot be empty")
	}
	return selections, nil
}

func resolveResource(mapper meta.RESTMapper, name string) (schema.GroupVersionResource, error) {
	if strings.Contains(name, "/") {
		return schema.GroupVersionResource{}, fmt.Errorf("%q names one object; give a resource, such as secrets", name)
	}
	versioned, grouped := schema.ParseResourceArg(name)
	if versioned != nil {
		if resource, err := mapper.ResourceFor(*versioned); err == nil {
			return resource, nil
		}
	}
	resource, err := mapper.ResourceFor(grouped.WithVersion(""))
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("the cluster has no resource %q", name)
	}
	return resource, err
}
