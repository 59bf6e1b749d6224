package unmanaged

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/kube"
)

// VerdictWrites returns what it takes to record a verdict: a merge patch of the status first, then any Events.
type VerdictWrites func(verdict arbitrate.Verdict, note string, now time.Time) []kube.Write

// Judge puts a verdict on each RegistryUpstream, unless the controller or node-manager is there to do it.
//
// It reads the objects, then makes sure that it is its turn, and writes only to those that
// have not changed since. So it cannot overwrite a verdict of a controller that starts meanwhile.
func Judge(ctx context.Context, api kube.API, writesOf VerdictWrites) error {
	if managed, err := Managed(ctx, api); managed || err != nil {
		return err
	}
	cluster, err := Read(ctx, api)
	if err != nil || len(cluster.Upstreams) == 0 {
		return err
	}
	if found, err := hasNodeManager(ctx, api); found || err != nil {
		return err
	}
	verdicts := cluster.Verdicts()
	notes, err := cluster.Notes(verdicts, func() (OldRuntimes, error) { return readOldRuntimes(ctx, api) })
	if err != nil {
		return err
	}
	if managed, err := Managed(ctx, api); managed || err != nil {
		return err
	}
	for _, verdict := range verdicts {
		err = errors.Join(err, writeVerdict(ctx, api, verdict.Object.ResourceVersion, writesOf(verdict, notes[verdict.Object.Name], time.Now())))
	}
	return err
}

func writeVerdict(ctx context.Context, api kube.API, resourceVersion string, writes []kube.Write) error {
	for _, write := range writes {
		if write.Status {
			write.Body = unlessChanged{write.Body, resourceVersion}
		}
		// The change that causes a conflict also causes another round.
		if err := kube.Apply(ctx, api, write); apierrors.IsConflict(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// unlessChanged is a merge patch that applies to one resource version only.
type unlessChanged struct {
	patch           any
	resourceVersion string
}

func (u unlessChanged) MarshalJSON() ([]byte, error) {
	patch, patchErr := json.Marshal(u.patch)
	guard, guardErr := json.Marshal(map[string]map[string]string{"metadata": {"resourceVersion": u.resourceVersion}})
	if err := errors.Join(patchErr, guardErr); err != nil {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(patch, guard)
}
