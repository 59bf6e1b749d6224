package syncer

import (
	"net/http"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
)

// servePlan answers operation.PlanPath.
func (s *Syncer) servePlan(w http.ResponseWriter, r *http.Request) {
	plan, err := s.collector.Plan(r.Context(), s.snapshot().observed.needs())
	if err != nil {
		oci.WriteError(w, oci.Errorf(oci.Denied, "a collection would remove nothing: %s", describe(err)).WithStatus(http.StatusConflict))
		return
	}
	sendJSON(w, describePlan(plan, s.store))
}

func describePlan(plan retention.Plan, held *store.Store) operation.Plan {
	described := operation.Plan{Images: make([]operation.PlannedImage, 0, len(plan.Verdicts))}
	var doomed []store.Sighting
	// stays has every blob that a manifest names, and whether one that is kept does.
	stays := map[digest.Digest]bool{}
	for _, verdict := range plan.Verdicts {
		image := operation.PlannedImage{
			Repository: verdict.Repository, Digest: verdict.Image.Digest.String(),
			Remove: verdict.Remove, Reason: string(verdict.Reason), Detail: verdict.Detail,
		}
		for _, tag := range verdict.Tags {
			image.Tags = append(image.Tags, tag.Name)
		}
		described.Images = append(described.Images, image)
		if verdict.Remove {
			doomed = append(doomed, verdict.Sighting)
		}
		stays[verdict.Image.Digest] = stays[verdict.Image.Digest] || !verdict.Remove
		if content := verdict.Image.Content; content != nil {
			for _, blob := range content.Blobs {
				stays[blob.Digest] = stays[blob.Digest] || !verdict.Remove
			}
		}
	}
	for _, blob := range held.Blobs() {
		if kept, named := stays[blob.Digest]; named && !kept {
			described.ReclaimableBytes += blob.Size
		}
	}
	described.RemovedVersions = plan.PlatformVersions(doomed)
	return described
}
