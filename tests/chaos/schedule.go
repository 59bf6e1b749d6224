// Package chaos turns a seed into a schedule of faults. TestChaos in tests/cluster carries one out.
package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Kind is what goes wrong.
type Kind string

// The kinds of fault.
const (
	KillAgent        Kind = "kill-agent"
	KillInstaller    Kind = "kill-installer"
	KillReplica      Kind = "kill-replica"
	KillController   Kind = "kill-controller"
	KillOperator     Kind = "kill-operator"
	FreezeAgent      Kind = "freeze-agent"
	FreezeInstaller  Kind = "freeze-installer"
	FreezeReplica    Kind = "freeze-replica"
	FreezeController Kind = "freeze-controller"
	FreezeOperator   Kind = "freeze-operator"
	PowerOff         Kind = "power-off"
	Partition        Kind = "partition"
	FullDisk         Kind = "full-disk"
	FlipBit          Kind = "flip-bit"
	WipeStore        Kind = "wipe-store"
	StopUpstream     Kind = "stop-upstream"
	StallUpstream    Kind = "stall-upstream"
	WrongLayer       Kind = "wrong-layer"
	WrongManifest    Kind = "wrong-manifest"
	StopAPIServer    Kind = "stop-apiserver"
	FreezeAPIServer  Kind = "freeze-apiserver"
)

// Kinds returns every kind. A change to the list changes every schedule.
func Kinds() []Kind {
	return []Kind{
		KillAgent, KillInstaller, KillReplica, KillController, KillOperator,
		FreezeAgent, FreezeInstaller, FreezeReplica, FreezeController, FreezeOperator,
		PowerOff, Partition, FullDisk, FlipBit, WipeStore,
		StopUpstream, StallUpstream, WrongLayer, WrongManifest, StopAPIServer, FreezeAPIServer,
	}
}

// Change is what the administrator asks for just before a fault, so that the fault meets it under way.
type Change string

// The changes of configuration.
const (
	ListImage      Change = "list-image"
	ChangePassword Change = "change-password"
	ChangeUpstream Change = "change-upstream"
	// EarlyAirGap asks for an air gap with a set that no replica can complete.
	EarlyAirGap Change = "early-air-gap"
	// AirGap asks for an air gap that can open, or stays in one. Every change above ends it.
	AirGap Change = "air-gap"
	// Collect starts a garbage collection and leaves the settings alone.
	Collect Change = "collect"
)

// The nodes that a schedule names. Leader is the master that leads when the fault begins.
const (
	Masters = 3
	Leader  = "leader"
	Worker  = "worker-0"
)

// longHold outlasts the leases and the agent's liveness probe.
const longHold = 20 * time.Second

// Fault is one entry of a schedule.
type Fault struct {
	Kind Kind
	// Node is empty if the kind does not choose one.
	Node string
	// Also, if set, is a second fault that begins after the first and ends before it. It never strikes Node.
	Also   Kind
	Change Change
	// Hold is the least time for which the fault lasts.
	Hold time.Duration
}

func (f Fault) String() string {
	name := string(f.Kind)
	if f.Node != "" {
		name += "@" + f.Node
	}
	if f.Also != "" {
		name += "+" + string(f.Also)
	}
	return fmt.Sprintf("%s,%s,%s", name, f.Change, f.Hold)
}

// Schedule returns the first faults of a seed. Kinds are dealt like cards, so none comes again before all have come.
func Schedule(seed uint64, faults int) []Fault {
	random := rand.New(rand.NewPCG(seed, 0))
	var schedule []Fault
	var deck []Kind
	airGapped := false
	for range faults {
		if len(deck) == 0 {
			deck = Kinds()
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		kind := deck[0]
		deck = deck[1:]
		fault := Fault{Kind: kind, Node: pick(random, kind.nodes()), Change: pick(random, kind.changes(airGapped))}
		airGapped = fault.Change == AirGap || airGapped && fault.Change == Collect && !kind.OfUpstream()
		if random.IntN(4) == 0 {
			fault.Also = pick(random, kind.companions(airGapped))
		}
		if fault.Hold = time.Duration(1+random.IntN(3)) * time.Second; random.IntN(15) == 0 {
			fault.Hold = longHold
		}
		schedule = append(schedule, fault)
	}
	return schedule
}

func pick[T any](random *rand.Rand, choices []T) (choice T) {
	if len(choices) > 0 {
		choice = choices[random.IntN(len(choices))]
	}
	return choice
}

// OfUpstream reports whether the kind strikes the upstream, and so needs the cluster to have one.
func (k Kind) OfUpstream() bool {
	return slices.Contains([]Kind{StopUpstream, StallUpstream, WrongLayer, WrongManifest}, k)
}

// changes returns what may come before the kind, weighted so that an air gap lasts for a few faults.
func (k Kind) changes(airGapped bool) []Change {
	changes := []Change{ListImage, ChangePassword, ChangeUpstream, EarlyAirGap, Collect}
	switch {
	case k.OfUpstream():
		return changes
	case airGapped:
		return append(changes, slices.Repeat([]Change{AirGap}, 8)...)
	default:
		return append(changes, AirGap)
	}
}

// companions returns the second faults that leave every node a source. A frozen agent leaves its node none.
func (k Kind) companions(airGapped bool) []Kind {
	// A test kubelet restarts no pod that has a pull secret while its requests to the API server hang.
	if k == FreezeAgent || k == FreezeAPIServer {
		return nil
	}
	companions := []Kind{KillReplica}
	// Not StopAPIServer: a few of those in a row make Kubernetes' own watches back off for a minute.
	if k != StopAPIServer {
		companions = append(companions, FreezeAPIServer)
	}
	if k != KillController && k != FreezeController {
		companions = append(companions, KillController)
	}
	if !k.OfUpstream() && !airGapped {
		companions = append(companions, StopUpstream)
	}
	return companions
}

// nodes returns where the kind may strike. A worker is never cut off, since it could then reach no source.
func (k Kind) nodes() []string {
	masters := []string{Leader, Leader}
	for i := range Masters {
		masters = append(masters, fmt.Sprint("master-", i))
	}
	switch k {
	case KillAgent, KillInstaller, FreezeAgent, FreezeInstaller, PowerOff:
		return append(masters, Worker, Worker)
	case KillReplica, FreezeReplica, Partition, FullDisk, FlipBit, WipeStore:
		return masters
	default:
		return nil
	}
}
