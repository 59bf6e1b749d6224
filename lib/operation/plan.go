package operation

// PlanPath is where a replica's read listener answers a GET from the sync account with its Plan, as JSON.
// If what to keep cannot be worked out, the answer is a registry error with status 409 that says why.
const PlanPath = "/replication/v1/collection-plan"

// Plan is what a collection would do on one replica now.
type Plan struct {
	// Images has every manifest in the store, by repository.
	Images []PlannedImage `json:"images"`
	// RemovedVersions are the platform releases that would go.
	RemovedVersions []string `json:"removedVersions,omitempty"`
	// ReclaimableBytes is the size of the blobs that only the images to be removed name. Leftovers of uploads
	// come on top, and a blob that a pusher checked within the hour stays.
	ReclaimableBytes int64 `json:"reclaimableBytes"`
}

// PlannedImage is the fate of one manifest.
type PlannedImage struct {
	// Repository is the whole name, such as system/deckhouse/install.
	Repository string   `json:"repository"`
	Digest     string   `json:"digest"`
	Tags       []string `json:"tags,omitempty"`
	Remove     bool     `json:"remove"`
	// Reason is one of those of package retention, and Detail the tag, release or manifest behind it.
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
}
