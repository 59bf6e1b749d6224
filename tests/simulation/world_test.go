package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/leadership"
	"example.com/registry/lib/lease"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

const upstreamHost = "upstream.example"

// replica is the truth about one master. The API server knows only its pod and its last report.
type replica struct {
	node         string
	disk         map[string]bool
	up, cut      bool
	broken       bool
	started      time.Time
	yielded      time.Time
	spec         v1alpha1.RegistryStorageSpec
	report       v1alpha1.ReplicaStatus
	countedSince time.Time
}

func (r *replica) holds(images []string) bool {
	return !slices.ContainsFunc(images, func(image string) bool { return !r.disk[image] })
}

// world is the truth about the cluster.
type world struct {
	*rand.Rand
	now      time.Time
	replicas []*replica
	holder   string
	renewed  time.Time

	listed, inUse []string
	expected      int32
	// unreadable hides a release from the set; referenced has a platform pod name the upstream.
	unreadable, referenced, counted bool

	input layout.Input
}

func newWorld(seed uint64, checks []gate.Check) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), listed: []string{"a:1", "b:1"}, referenced: true}
	for i := range 3 {
		w.replicas = append(w.replicas, &replica{node: fmt.Sprint("m", i), disk: map[string]bool{}, up: true, started: w.now})
	}
	upstream := v1alpha1.Endpoint{Address: v1alpha1.Address{Host: upstreamHost, Scheme: v1alpha1.SchemeHTTPS}}
	w.input = layout.Input{Checks: checks, Storage: &v1alpha1.RegistryStorage{}}
	w.input.Record.Layout = v1alpha1.RegistryNodeSpec{Cache: true, Backends: []v1alpha1.Backend{{Name: v1alpha1.BackendUpstream, Endpoint: upstream}}}
	return w
}

func (w *world) chance(percent int) bool { return w.IntN(100) < percent }

func (w *world) images(most int) []string {
	var images []string
	for range w.IntN(most + 1) {
		images = append(images, fmt.Sprintf("%c:1", 'a'+w.IntN(12)))
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// disturb makes one thing go wrong, or right again.
func (w *world) disturb() {
	r := w.replicas[w.IntN(len(w.replicas))]
	switch w.IntN(12) {
	case 0:
		r.up = false
	case 1:
		r.up, r.started, r.disk = true, w.now, map[string]bool{}
	case 2, 3:
		if !r.up {
			r.up, r.started = true, w.now
		}
	case 4:
		r.cut = !r.cut && w.chance(50)
	case 5:
		// A replica reports that it cannot serve and leaves full as it was.
		r.broken = !r.broken && w.chance(50)
		if r.report.HealthError = ""; r.broken {
			r.report.HealthError = "not answering"
		}
	case 6:
		w.listed = w.images(4)
	case 7:
		w.inUse = w.images(3)
	case 8:
		w.expected = int32(w.IntN(2) * w.IntN(9))
	case 9:
		w.unreadable = w.chance(30)
	default:
		w.referenced = w.chance(70)
	}
	w.counted = w.chance(80)
}

func (w *world) heal() {
	for _, r := range w.replicas {
		if !r.up {
			r.started = w.now
		}
		r.up, r.cut, r.broken, r.report.HealthError = true, false, false, ""
	}
	w.listed, w.expected, w.unreadable, w.referenced, w.counted = append(w.images(3), "z:1"), 1, false, false, true
}

func (w *world) leader() *replica {
	if i := slices.IndexFunc(w.replicas, func(r *replica) bool { return r.node == w.holder }); i >= 0 {
		return w.replicas[i]
	}
	return nil
}

// tick lets a second pass. Each replica does its parts of the work only now and then, so reports lag.
func (w *world) tick() {
	w.now = w.now.Add(time.Second)
	for _, r := range w.replicas {
		if !r.up || r.cut {
			continue
		}
		if w.chance(50) {
			r.spec = w.input.Storage.Spec
		}
		if w.chance(50) {
			w.copyOne(r)
		}
		if w.chance(40) {
			r.report, r.countedSince = w.count(r), r.started
		}
		w.contend(r)
	}
}

// copyOne fetches one missing image. A follower copies only from the leader, so that convergence depends on the
// leadership rules; in an air gap an administrator pushes the set only if no replica has it.
func (w *world) copyOne(r *replica) {
	leader, set := w.leader(), r.spec.ListedImages()
	lost := !slices.ContainsFunc(w.replicas, func(peer *replica) bool { return peer.holds(set) })
	for _, image := range slices.Concat(set, r.spec.ImagesInUse) {
		fromOutside := r == leader && (w.input.Record.Upstream() != nil || lost)
		if !r.disk[image] && (fromOutside || leader != nil && leader.up && leader.disk[image]) {
			r.disk[image] = true
			return
		}
	}
}

// count is a trusting replica: it calls itself full on whatever it was given, and leaves the rest to the gate.
func (w *world) count(r *replica) v1alpha1.ReplicaStatus {
	report := v1alpha1.ReplicaStatus{
		Node:            r.node,
		Address:         r.node + ":4281",
		SyncerStartedAt: &metav1.Time{Time: r.started},
		Full:            r.holds(r.spec.ListedImages()),
		VerifiedSet:     r.spec.SetFingerprint(),
		VerifiedDigests: int32(len(r.disk)),
		TotalDigests:    int32(len(r.disk)),
		HealthError:     r.report.HealthError,
	}
	if r.holds(r.spec.ImagesInUse) {
		report.InUseSet = r.spec.InUseFingerprint()
	}
	return report
}

func (w *world) contend(r *replica) {
	candidate := func(r *replica) leadership.Replica {
		return leadership.Replica{
			Node: r.node, Absent: !r.up || r.cut, Counted: r.countedSince.Equal(r.started), Full: r.report.Full,
			VerifiedSet: r.report.VerifiedSet, Verified: int(r.report.TotalDigests), Unhealthy: r.report.HealthError != "",
		}
	}
	view := leadership.View{
		Self: candidate(r), Set: r.spec.SetFingerprint(), Upstream: r.spec.Upstream != nil, Holder: w.holder,
		Lapsed:          w.holder != "" && w.now.Sub(w.renewed) > lease.Duration,
		RecentlyYielded: w.now.Sub(r.yielded) < leadership.HandOverPause,
	}
	vacant := w.holder == "" || view.Lapsed
	if vacant {
		view.VacantFor = w.now.Sub(w.renewed)
	}
	for _, peer := range w.replicas {
		if peer != r {
			view.Peers = append(view.Peers, candidate(peer))
		}
	}
	switch lead := leadership.Decide(view).Lead; {
	case lead && (vacant || w.holder == r.node):
		w.holder, w.renewed = r.node, w.now
	case w.holder == r.node:
		w.holder, r.yielded = "", w.now
	}
}

// compile runs the controller, and reports whether it dropped the upstream just now.
func (w *world) compile() (dropped bool) {
	in := &w.input
	in.Now, in.Holder, in.Pods, in.Usage, in.Releases = w.now, w.holder, nil, nil, v1alpha1.ReleaseSet{}
	in.Config.Spec = v1alpha1.RegistryConfigSpec{
		Mode:    v1alpha1.ModeManaged,
		Storage: v1alpha1.StorageConfig{Cache: true, Source: &v1alpha1.Source{Images: w.listed, ExpectedDigests: w.expected}},
	}
	in.Storage.Status.Replicas = nil
	for _, r := range w.replicas {
		in.Pods = append(in.Pods, gate.Pod{Node: r.node, Ready: r.up, StartedAt: r.started})
		if r.report.Node != "" {
			in.Storage.Status.Replicas = append(in.Storage.Status.Replicas, r.report)
		}
	}
	if w.unreadable {
		in.Releases.Error = "a release has no version"
	}
	if w.counted {
		in.Usage = new(usage.Count(w.workloads(), in.Record.Names()))
	}
	held := in.Record.Upstream() != nil
	plan := layout.Compile(*in)
	in.Record, in.Credentials, in.Storage = plan.Record, plan.Credentials, plan.Storage
	return held && in.Record.Upstream() == nil
}

func (w *world) workloads() []usage.Workload {
	var workloads []usage.Workload
	for _, image := range w.inUse {
		workloads = append(workloads, usage.Workload{Namespace: "team", Images: []usage.Image{{Name: platform.InClusterAddress + "/" + image}}})
	}
	if w.referenced && len(w.listed) > 0 {
		workloads = append(workloads, usage.Workload{Namespace: "kube-system", Images: []usage.Image{{Name: upstreamHost + "/" + w.listed[0]}}})
	}
	return workloads
}

// harm says, from the truth and not from any report, why the cluster cannot do without its upstream.
func (w *world) harm() string {
	leader := w.leader()
	switch {
	case leader == nil || !leader.up || leader.broken:
		return "no leader serves"
	case w.unreadable || len(w.listed) == 0 && w.expected == 0:
		return "nobody knows what is needed"
	case !leader.holds(slices.Concat(w.listed, w.inUse)) || len(leader.disk) < int(w.expected):
		return fmt.Sprintf("the leader has %v of %v, %v and %d", slices.Sorted(maps.Keys(leader.disk)), w.listed, w.inUse, w.expected)
	case w.referenced && len(w.listed) > 0:
		return "the platform names the upstream"
	}
	return ""
}
