// Package chaos turns a seed into a schedule of faults. TestChaos in tests/cluster carries one out.
package chaos

import (
	"fmt"
	"math/rand/v2"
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
	LyingUpstream    Kind = "lying-upstream"
	StopAPIServer    Kind = "stop-apiserver"
)

// Kinds returns every kind. A change to the list changes every schedule.
func Kinds() []Kind {
	return []Kind{
		KillAgent, KillInstaller, KillReplica, KillController, KillOperator,
		FreezeAgent, FreezeInstaller, FreezeReplica, FreezeController, FreezeOperator,
		PowerOff, Partition, FullDisk, FlipBit, WipeStore, StopUpstream, StallUpstream, LyingUpstream, StopAPIServer,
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
	Node   string
	Change Change
	// Hold is the least time for which the fault lasts.
	Hold time.Duration
}

func (f Fault) String() string {
	if f.Node == "" {
		return fmt.Sprintf("%s,%s,%s", f.Kind, f.Change, f.Hold)
	}
	return fmt.Sprintf("%s@%s,%s,%s", f.Kind, f.Node, f.Change, f.Hold)
}

// Schedule returns the first faults of a seed. Kinds are dealt like cards, so none comes again before all have come.
func Schedule(seed uint64, faults int) []Fault {
	random := rand.New(rand.NewPCG(seed, 0))
	changes := []Change{ListImage, ChangePassword, ChangeUpstream, EarlyAirGap}
	var schedule []Fault
	var deck []Kind
	for range faults {
		if len(deck) == 0 {
			deck = Kinds()
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		fault := Fault{Kind: deck[0], Change: changes[random.IntN(len(changes))], Hold: time.Duration(1+random.IntN(3)) * time.Second}
		deck = deck[1:]
		if nodes := fault.Kind.nodes(); nodes != nil {
			fault.Node = nodes[random.IntN(len(nodes))]
		}
		if random.IntN(10) == 0 {
			fault.Hold = longHold
		}
		schedule = append(schedule, fault)
	}
	return schedule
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
