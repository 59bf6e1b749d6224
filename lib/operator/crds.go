package operator

import (
	"context"
	_ "embed"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/registry"
	"example.com/registry/hooks/hook"
	"example.com/registry/lib/migrate"
)

//go:embed moduleconfig-crd.yaml
var moduleConfigCRD []byte

// migrationRetry is slow, since each try writes to every object from the one that failed.
const migrationRetry = time.Minute

// installCRDs brings the module's CRDs up to date, whether or not the module is on, and adds the ModuleConfig
// CRD to a cluster that has none. It leaves the migration of their objects running until ctx ends.
func (p *process) installCRDs(ctx context.Context) error {
	migrator, err := migrate.New(p.config)
	if err != nil {
		return err
	}
	files, err := fs.Glob(registry.CRDs, "crds/*.yaml")
	if err != nil {
		return err
	}
	manifests := make([][]byte, len(files))
	for i, file := range files {
		if manifests[i], err = registry.CRDs.ReadFile(file); err != nil {
			return err
		}
	}
	names, err := migrator.Install(ctx, manifests...)
	if err != nil {
		return err
	}
	// Last, so that whoever waits for it finds the others there.
	if err := migrator.InstallIfAbsent(ctx, moduleConfigCRD); err != nil {
		return err
	}
	for _, name := range names {
		go p.finishMigration(ctx, migrator, name)
	}
	return nil
}

func (p *process) finishMigration(ctx context.Context, migrator *migrate.Migrator, crd string) {
	// The only error is the end of ctx.
	_ = wait.PollUntilContextCancel(ctx, migrationRetry, true, func(ctx context.Context) (bool, error) {
		result, err := migrator.Finish(ctx, crd)
		p.metrics.hooks.GaugeSet(hook.MetricPrefix+"crd_migration_failing", hook.Flag(err != nil), map[string]string{"crd": crd})
		switch {
		case err != nil && ctx.Err() == nil:
			p.Log.Error("cannot migrate stored objects", "crd", crd, "error", err)
		case len(result.Retired) > 0:
			p.Log.Info("stored objects migrated", "crd", crd, "rewritten", result.Rewritten, "retired", result.Retired)
		}
		return err == nil, nil
	})
}
