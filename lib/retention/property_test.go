package retention

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"
)

func randomStore(random *rand.Rand) (Input, []held) {
	chance := func(percent int) bool { return random.IntN(100) < percent }
	in := Input{Needs: Needs{Platform: Versions{Deployed: "v1.20.0", Previous: "v1.15.0"}, Refetchable: chance(50)}, Shortage: random.Int64N(3000), CachedOnly: chance(20)}
	var images []held
	for i := range 30 {
		h := held{name: fmt.Sprint(i), cached: chance(50), lostTag: chance(30), idle: time.Duration(random.IntN(1000)) * time.Hour}
		h.recent = !h.cached && chance(10)
		earlier := func() string { return fmt.Sprint(random.IntN(i+1) - 1) }
		switch {
		case i == 20 || chance(20):
			h.tags, h.lists = fmt.Sprintf("v1.%d.0", i), []string{earlier(), earlier(), earlier()}
		case chance(15):
			h.tags = fmt.Sprint("tag-", i)
		case chance(30):
			h.tags = "hex"
		}
		if chance(25) {
			h.children = []string{earlier(), earlier()}
		} else if chance(15) {
			h.subject = earlier()
		}
		if chance(8) {
			in.Needs.InUse = append(in.Needs.InUse, ref("", h.name))
		}
		images = append(images, h)
	}
	return in, images
}

func TestWhatStaysIsAlwaysWhole(t *testing.T) {
	removals := 0
	for seed := range uint64(500) {
		in, images := randomStore(rand.New(rand.NewPCG(seed, 0)))
		plan, err := decide(in, images)
		require.NoError(t, err)
		verdicts := map[digest.Digest]Verdict{}
		for _, verdict := range plan.Verdicts {
			verdicts[verdict.Image.Digest] = verdict
		}
		stays := func(why string, names ...string) {
			for _, name := range names {
				require.False(t, verdicts[digest.FromString(name)].Remove, "seed %d: %s %s", seed, name, why)
			}
		}
		for i, h := range images {
			verdict := verdicts[digest.FromString(h.name)]
			require.NotEmpty(t, verdict.Reason)
			if verdict.Remove {
				removals++
				require.False(t, verdict.Reason == Evicted && (!h.cached || !in.Needs.Refetchable), "seed %d: %s cannot be fetched again", seed, h.name)
			} else {
				stays("is a child of what stays", h.children...)
			}
			if h.lists != nil && i >= 15 {
				stays("belongs to a current release", append(h.lists, h.name)...)
			}
			if h.recent || !h.cached && (in.CachedOnly || h.tags == fmt.Sprint("tag-", i)) {
				stays("was pushed", h.name)
			}
		}
		for _, used := range in.Needs.InUse {
			require.False(t, verdicts[used.Digest].Remove, "seed %d: an image in use goes", seed)
		}
	}
	require.Greater(t, removals, 1000)
}
