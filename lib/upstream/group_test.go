package upstream

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/faulty"
)

func TestReadsSpreadInsideTheFirstTier(t *testing.T) {
	inWorld(t, func(w world) {
		a, b, c, outside := w.source("a.test", nil), w.source("b.test", nil), w.source("c.test", nil), w.source("up.test", nil)
		group := NewGroup([][]*Client{{}, {a.client, b.client, c.client}, {outside.client}}, GroupOptions{})
		for range 9 {
			blob, err := group.Blob(w.Context(), "app", a.BlobDigest, oci.Range{})
			require.NoError(w, err)
			defer closeBody(blob)
		}
		for range 9 {
			_, err := group.Resolve(w.Context(), "app", faulty.Tag)
			require.NoError(w, err)
		}
		for _, s := range []source{a, b, c} {
			assert.Len(w, s.Requests("blobs"), 3)
			assert.Len(w, s.Requests("manifests"), 3)
		}
		assert.Empty(w, outside.Requests(""))
	})
}

func TestABadSourceCostsOneBoundedDelayAndIsUsedAgainWhenItRecovers(t *testing.T) {
	for name, c := range map[string]struct {
		fault faulty.Fault
		delay time.Duration
	}{
		"errors":         {faulty.Status(500), 0},
		"denies":         {faulty.Status(403), 0},
		"rate limits":    {faulty.Status(429, "Retry-After", "30"), 0},
		"nonsense":       {faulty.Portal, 0},
		"silent":         {faulty.Silent, DefaultPatience},
		"only pings":     {faulty.Busy(time.Hour), DefaultPatience},
		"cuts":           {faulty.Cut(blobSize / 2), 0},
		"stalls halfway": {faulty.Stall(blobSize / 2), DefaultStallTimeout},
		"stalls at once": {faulty.Stall(0), DefaultPatience},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				bad, good := w.source("bad.test", c.fault), w.source("good.test", nil)
				group := inOrder(GroupOptions{VerifyBelow: 1000}, bad, good)
				assert.Equal(w, c.delay, w.pull(group, good))
				assert.Error(w, group.States()[0].Failure)
				asked := len(bad.Requests(""))
				assert.Zero(w, w.pull(group, good))
				assert.Len(w, bad.Requests(""), asked)

				bad.Set(nil)
				time.Sleep(maxRest)
				w.pull(group, good)
				synctest.Wait()
				asked = len(good.Requests(""))
				w.pull(group, good)
				assert.Len(w, good.Requests(""), asked)
			})
		})
	}
}

func TestNoPullWaitsToLearnThatASourceIsStillSilent(t *testing.T) {
	inWorld(t, func(w world) {
		bad, good := w.source("bad.test", faulty.Silent), w.source("good.test", nil)
		group := inOrder(GroupOptions{}, bad, good)
		w.pull(group, good)
		for range 100 {
			time.Sleep(3 * time.Second)
			require.Zero(w, w.pull(group, good))
		}
		assert.Less(w, len(bad.Requests("manifests")), 10)

		bad.Set(nil)
		time.Sleep(2 * maxRest)
		group.Recheck(w.Context())
		assert.Nil(w, group.States()[0].Failure, "recovery is seen without pulls too")
	})
}

func TestASlowSourceIsNeverCut(t *testing.T) {
	inWorld(t, func(w world) {
		cold, down := w.source("cold.test", faulty.Busy(45*time.Second)), w.source("down.test", faulty.Status(503))
		assert.Equal(w, 90*time.Second, w.pull(inOrder(GroupOptions{}, cold, down), cold))

		slow := w.source("slow.test", faulty.Trickle(1000, 9*time.Second))
		assert.Greater(w, w.pull(inOrder(GroupOptions{}, slow, down), slow), 14*time.Minute)
		assert.Len(w, slow.Requests("blobs"), 1)
	})
}

func TestACrowdedSourceIsAliveWhileItSendsAnything(t *testing.T) {
	inWorld(t, func(w world) {
		crowded := w.source("crowded.test", func(rw http.ResponseWriter, r *http.Request, sound http.Handler) {
			if strings.Contains(r.URL.Path, "/blobs/") {
				faulty.Trickle(blobSize/30, time.Second)(rw, r, sound)
				return
			}
			// Pings too.
			select {
			case <-time.After(25 * time.Second):
				sound.ServeHTTP(rw, r)
			case <-r.Context().Done():
			}
		})
		_, err := crowded.client.Manifest(w.Context(), "app", faulty.Tag)
		require.ErrorContains(w, err, "no reply in 10s")

		var transfer errgroup.Group
		transfer.Go(func() error {
			_, err := w.read(crowded.client, crowded.BlobDigest, oci.Range{})
			return err
		})
		_, err = crowded.client.Manifest(w.Context(), "app", faulty.Tag)
		assert.NoError(w, err)
		assert.NoError(w, transfer.Wait())
	})
}

func TestASlowReaderIsNotAStall(t *testing.T) {
	inWorld(t, func(w world) {
		s := w.source("a.test", nil)
		blob, err := inOrder(GroupOptions{}, s).Blob(w.Context(), "app", s.BlobDigest, oci.Range{})
		require.NoError(w, err)
		defer closeBody(blob)
		_, err = io.CopyN(io.Discard, blob, 10)
		require.NoError(w, err)
		time.Sleep(time.Hour)
		rest, err := io.ReadAll(blob)
		require.NoError(w, err)
		assert.Equal(w, s.Blob[10:], rest)
		assert.Len(w, s.Requests(""), 1)
	})
}

func TestABlobResumesAtItsOffset(t *testing.T) {
	inWorld(t, func(w world) {
		flaky := w.source("a.test", faulty.Cut(blobSize/20))
		w.pull(inOrder(GroupOptions{}, flaky), flaky)
		requests := flaky.Requests("blobs")
		require.Len(w, requests, 20, "tries that gain bytes are not counted")
		assert.Equal(w, "bytes=5000-99999", requests[1].Header.Get("Range"))

		data, err := w.read(inOrder(GroupOptions{}, flaky, w.source("b.test", faulty.IgnoreRange)), flaky.BlobDigest, oci.Range{Offset: 100, Length: 20_000})
		require.NoError(w, err)
		assert.Equal(w, flaky.Blob[100:20_100], data)
	})
}

func TestAReplicaMayHoldTheLastBytesPastAStall(t *testing.T) {
	inWorld(t, func(w world) {
		verified := time.Now().Add(25 * time.Second)
		s := w.source("a.test", func(rw http.ResponseWriter, r *http.Request, sound http.Handler) {
			sent := 0
			if r.Header.Get("Range") == "" {
				sent = blobSize - 100
			}
			if time.Now().Before(verified) {
				faulty.Stall(sent)(rw, r, sound)
			}
			sound.ServeHTTP(rw, r)
		})
		data, err := w.read(inOrder(GroupOptions{}, s), s.BlobDigest, oci.Range{})
		require.NoError(w, err)
		assert.Equal(w, s.Blob, data)
	})
}

func TestATransferThatGainsNothingEnds(t *testing.T) {
	inWorld(t, func(w world) {
		s := w.source("a.test", faulty.Stall(0))
		_, err := w.read(inOrder(GroupOptions{}, s), s.BlobDigest, oci.Range{})
		assert.ErrorContains(w, err, "a.test: unreachable: no data for 10s")
		assert.Len(w, s.Requests(""), 2+spareAttempts)

		s.Set(func(rw http.ResponseWriter, r *http.Request, sound http.Handler) {
			s.Set(faulty.Status(404))
			faulty.Cut(10)(rw, r, sound)
		})
		_, err = w.read(inOrder(GroupOptions{}, s), s.BlobDigest, oci.Range{})
		assert.ErrorIs(w, err, ErrUnreachable, "a blob that broke off is not a missing one")
	})
}

func TestOnlyAUnanimousNotFoundIsNotFound(t *testing.T) {
	for _, c := range []struct {
		statuses []int
		want     error
		reply    int
	}{
		{[]int{404, 404}, ErrNotFound, 404},
		{[]int{404, 503}, ErrUnreachable, 502},
		{[]int{401, 404}, ErrDenied, 502},
		{[]int{502, 429, 404}, ErrRateLimited, 429},
	} {
		inWorld(t, func(w world) {
			var sources []source
			for i, status := range c.statuses {
				sources = append(sources, w.source(fmt.Sprintf("s%d.test", i), faulty.Status(status)))
			}
			group := inOrder(GroupOptions{}, sources...)
			// The second time, the sources that failed are avoided, and must be asked all the same.
			for range 2 {
				_, err := group.Resolve(w.Context(), "app", faulty.Tag)
				require.ErrorIs(w, err, c.want)
				assert.Equal(w, c.reply, Reply(oci.Request{Kind: oci.Manifest}, err).Status)
				for i, status := range c.statuses {
					assert.Regexp(w, fmt.Sprintf(`s%d\.test: [a-z ]+: %d`, i, status), err.Error())
				}
			}
		})
	}
}

func TestRequestsAreHeldWhileALoneSourceRestarts(t *testing.T) {
	inWorld(t, func(w world) {
		const hold = 20 * time.Second
		replica, outside := w.source("a.test", nil), w.source("up.test", faulty.Status(503))
		group := inOrder(GroupOptions{Hold: hold}, replica, outside)
		replica.stop()
		restarted := make(chan func(), 1)
		time.AfterFunc(7*time.Second, func() { restarted <- w.network.Serve("a.test:80", replica.Registry) })
		assert.InDelta(w, 7*time.Second, w.pull(group, replica), float64(holdInterval))
		assert.Len(w, outside.Requests("GET"), 1, "a held request must not hammer the sources that answer")

		(<-restarted)()
		for _, want := range []time.Duration{hold, 0} {
			started := time.Now()
			_, err := group.Resolve(w.Context(), "app", faulty.Tag)
			assert.ErrorContains(w, err, "connection refused")
			assert.InDelta(w, want, time.Since(started), float64(holdInterval), "a source that stays away is not waited for again")
		}
	})
}

func TestOnlyTheFirstTierCanEndAHoldWithNotFound(t *testing.T) {
	inWorld(t, func(w world) {
		options := GroupOptions{Hold: 20 * time.Second}
		replica, lacking := w.source("a.test", nil), w.source("b.test", faulty.Status(404))
		replica.stop()

		started := time.Now()
		_, err := NewGroup([][]*Client{{replica.client, lacking.client}}, options).Resolve(w.Context(), "app", faulty.Tag)
		require.ErrorIs(w, err, ErrUnreachable)
		assert.Zero(w, time.Since(started), "a peer answers for the replica that restarts")

		// An image that was pushed to the store is one that the upstream lacks.
		time.AfterFunc(7*time.Second, func() { w.network.Serve("a.test:80", replica.Registry) })
		assert.InDelta(w, 7*time.Second, w.pull(inOrder(options, replica, lacking), replica), float64(holdInterval))
	})
}

func TestACallerThatGivesUpBlamesNobody(t *testing.T) {
	inWorld(t, func(w world) {
		group := inOrder(GroupOptions{}, w.source("a.test", faulty.Busy(time.Minute)))
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err := group.Resolve(ctx, "app", faulty.Tag)
		assert.Equal(w, context.DeadlineExceeded, err)
		assert.Nil(w, group.States()[0].Failure)
	})
}

func TestWrongBytesSendTheNextTryElsewhere(t *testing.T) {
	inWorld(t, func(w world) {
		liar, honest := w.source("liar.test", faulty.Portal), w.source("honest.test", nil)
		data, err := w.read(inOrder(GroupOptions{VerifyBelow: 1000}, liar, honest), honest.BlobDigest, oci.Range{})
		require.NoError(w, err)
		assert.Equal(w, honest.Blob, data)

		group := inOrder(GroupOptions{}, liar, honest)
		blob, err := group.Blob(w.Context(), "app", honest.BlobDigest, oci.Range{})
		require.NoError(w, err)
		closeBody(blob)
		blob.Discredit()
		w.pull(group, honest)
		assert.Empty(w, liar.Requests("manifests"))
	})
}

func TestOneSoundSourceIsAlwaysEnough(t *testing.T) {
	for seed := range uint64(200) {
		inWorld(t, func(w world) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func() faulty.Fault {
				at := random.IntN(blobSize)
				faults := []faulty.Fault{faulty.Status(404), faulty.Status(401), faulty.Status(429), faulty.Status(500), faulty.Silent,
					faulty.Portal, faulty.IgnoreRange, faulty.Cut(at), faulty.Cut(0), faulty.Stall(at), faulty.Stall(0), faulty.Busy(time.Hour)}
				return faults[random.IntN(len(faults))]
			}
			sources := []source{w.source("a.test", nil), w.source("b.test", nil), w.source("c.test", nil), w.source("d.test", nil)}
			group := NewGroup([][]*Client{{sources[0].client, sources[1].client, sources[2].client}, {sources[3].client}}, auditing)
			defer func() {
				if w.Failed() {
					w.Log("seed", seed)
				}
			}()
			for range 5 {
				for _, s := range sources {
					s.Set(pick())
				}
				sources[random.IntN(len(sources))].Set(nil)
				w.pull(group, sources[0])
				time.Sleep(time.Duration(random.IntN(20)) * time.Second)
			}
			time.Sleep(2 * DefaultBusyTimeout)
			for _, m := range group.members {
				assert.Zero(w, m.inFlight)
			}
		})
	}
}

func TestALongOutageIsCheckedEverMoreRarely(t *testing.T) {
	inWorld(t, func(w world) {
		s := w.source("a.test", faulty.Status(503))
		group := inOrder(GroupOptions{}, s)
		_, err := group.Tags(w.Context(), "app")
		require.Error(w, err)
		for range 600 {
			time.Sleep(time.Second)
			group.Recheck(w.Context())
		}
		assert.Less(w, len(s.Requests("")), 35)
	})
}
