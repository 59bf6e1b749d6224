//go:build cluster && chaos

package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/process"
)

const (
	blobTree = "docker/registry/v2/blobs/sha256"
	// leakAllowance covers idle connections and a change of role.
	leakAllowance = 30
)

func storeOf(master *cluster.Node) string {
	return master.Path(filepath.Join(platform.StorePath, "local_data"))
}

// everyMasterHas passes when each master's disk has the blobs and the tag of each image.
func (s *storm) everyMasterHas(images fixture.Bundle) error {
	for _, master := range s.masters() {
		for _, image := range images {
			if err := holds(master, image); err != nil {
				return err
			}
			link, err := os.ReadFile(filepath.Join(storeOf(master), "docker/registry/v2/repositories", platform.InClusterPath,
				image.Repository, "_manifests/tags", image.Tag, "current/link"))
			if err != nil || string(link) != image.Digest().String() {
				return errors.Join(fmt.Errorf("%s lacks the tag %s:%s", master.Name, image.Repository, image.Tag), err)
			}
		}
	}
	return nil
}

// blobsSound passes when every blob in a master's tree has the digest that it is filed under.
func blobsSound(master *cluster.Node) error {
	var wrong error
	err := walkFiles(filepath.Join(storeOf(master), blobTree), func(path string, content []byte) {
		if name := filepath.Base(filepath.Dir(path)); digest.FromBytes(content).Encoded() != name {
			wrong = fmt.Errorf("%s has wrong bytes in the blob %s", master.Name, name)
		}
	})
	return errors.Join(err, wrong)
}

func (s *storm) pullOnWorker(ctx context.Context, artifact fixture.Artifact) error {
	ctx, cancel := context.WithTimeout(ctx, process.Patience)
	defer cancel()
	want, err := artifact.Content.(v1.Image).ConfigName()
	if err != nil {
		return err
	}
	got, err := s.node(chaos.Worker).Pull(ctx, platform.InClusterAddress+"/"+artifact.Repository+":"+artifact.Tag, nil)
	if err == nil && got != want.String() {
		return fmt.Errorf("%s:%s is %s, not %s", artifact.Repository, artifact.Tag, got, want)
	}
	return err
}

// endAirGapped shows that the gate still opens, and pulls every acknowledged push with no upstream left.
func (s *storm) endAirGapped(t *testing.T) {
	defer s.reportFailedPulls(t)
	wanted := s.managed(true)
	wanted.Primary.Upstream = nil
	s.configure(t, wanted)
	s.await(t, s.authoritative)
	require.NoError(t, errors.Join(s.home.Stop(), s.second.Stop()))
	s.traffic.rush()
	s.traffic.stop(s.Nodes()...)
	pushed := s.pusher.acknowledged()
	s.await(t, func(context.Context) error { return s.everyMasterHas(pushed) })
	for _, artifact := range pushed {
		require.NoError(t, s.pullOnWorker(t.Context(), artifact))
	}
	for _, master := range s.masters() {
		require.NoError(t, blobsSound(master))
	}
}

// resources counts the descriptors of each agent and replica, and the goroutines of each replica.
func (s *storm) resources(ctx context.Context) (counts map[string]int, err error) {
	counts = map[string]int{}
	for _, node := range s.Nodes() {
		if counts[node.Name+" agent descriptors"], err = descriptors(ctx, node, agentOf(node)); err != nil {
			return nil, err
		}
	}
	for _, node := range s.masters() {
		if counts[node.Name+" replica descriptors"], err = descriptors(ctx, node, platform.StoreWorkload); err != nil {
			return nil, err
		}
		if counts[node.Name+" replica goroutines"], err = replicaGoroutines(ctx, node); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

func descriptors(ctx context.Context, node *cluster.Node, pod string) (int, error) {
	container, err := node.Container(ctx, pod)
	if err != nil {
		return 0, err
	}
	status, err := node.Runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: container, Verbose: true})
	if err != nil {
		return 0, err
	}
	var info struct{ PID int }
	if err := json.Unmarshal([]byte(status.Info["info"]), &info); err != nil {
		return 0, err
	}
	listing, err := node.Exec(ctx, "", "ls", fmt.Sprintf("/proc/%d/fd", info.PID))
	return len(strings.Fields(listing)), err
}

func replicaGoroutines(ctx context.Context, master *cluster.Node) (int, error) {
	metrics, err := master.Exec(ctx, "GET /metrics HTTP/1.0\r\n\r\n", "bash", "-c",
		fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d && cat >&3 && cat <&3", platform.StoreMetricsPort))
	match := regexp.MustCompile(`(?m)^go_goroutines (\d+)$`).FindStringSubmatch(metrics)
	if match == nil {
		return 0, errors.Join(fmt.Errorf("%s reports no goroutines", master.Name), err)
	}
	return strconv.Atoi(match[1])
}

// nothingLeaked allows for the uploads that the pusher gave up on, which a replica keeps for ten minutes.
func (s *storm) nothingLeaked(ctx context.Context, t *testing.T, before map[string]int) error {
	after, err := s.resources(ctx)
	if err != nil {
		return err
	}
	for name, count := range after {
		if count > before[name]+leakAllowance {
			return fmt.Errorf("%s rose from %d to %d", name, before[name], count)
		}
	}
	var staged int64
	for _, master := range s.masters() {
		entries, err := os.ReadDir(filepath.Join(storeOf(master), "store/staging"))
		if err != nil {
			return err
		}
		staged += int64(len(entries))
	}
	unfinished := s.pusher.unfinished.Load()
	if staged > unfinished {
		return fmt.Errorf("%d files are staged, and the pusher left only %d uploads unfinished", staged, unfinished)
	}
	t.Logf("before: %v\nafter: %v\n%d staged files, %d unfinished uploads", before, after, staged, unfinished)
	return nil
}
